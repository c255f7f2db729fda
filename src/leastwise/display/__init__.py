"""Tables and findings as text, figures and HTML."""

"""Values as Matplotlib figures."""

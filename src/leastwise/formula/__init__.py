"""Formula text, as terms and expression trees."""

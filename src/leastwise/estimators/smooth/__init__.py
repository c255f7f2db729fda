"""Curves, shrunk factors and pairs, each as strong as the marginal likelihood says."""

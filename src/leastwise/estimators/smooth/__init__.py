"""Curves, pairs and surfaces, each as strong as the marginal likelihood says."""

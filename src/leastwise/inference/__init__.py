"""Covariance, tests, ANOVA, influence, checks and prediction."""

"""What a fit is, whichever estimator made it."""

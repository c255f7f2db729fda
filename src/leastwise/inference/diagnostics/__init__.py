"""Whether a fit can be trusted: influence, collinearity and the assumptions."""

"""Standard errors that assume less than least squares does."""

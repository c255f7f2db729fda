"""The ways of fitting, each from a training set to an estimate."""

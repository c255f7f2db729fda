"""From a raw table to a formula of smooths."""

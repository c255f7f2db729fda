"""The bootstrap: which rows each draw takes, the estimates from each, and what those show."""

"""Terms, levels and knots, as a frozen recipe for the columns of a batch."""

"""Files and frames, as typed batches of the columns asked for."""

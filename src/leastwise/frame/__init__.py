"""The model frame: a batch's usable rows, as numbers, codes and weights."""

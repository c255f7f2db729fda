"""The cross-products of [X y]: summed, merged and factorised, plainly or precisely."""

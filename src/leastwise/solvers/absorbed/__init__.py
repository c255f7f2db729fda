"""The effects of factors with very many levels, from their counts and grouped sums."""

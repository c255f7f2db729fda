"""The page: what it computes, says and shows."""

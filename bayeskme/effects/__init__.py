"""How large a difference or a dependence is, and where it lies."""

"""Differences in the data's own units, and carrying a sample over to another population."""

"""Screens: a contrast for each group, a prior from the others, and a false discovery rate."""

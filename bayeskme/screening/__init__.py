"""Screens: one contrast for each group, a prior learnt from the others, and a false discovery rate."""

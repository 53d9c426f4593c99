"""Tests of fit: of rows or a sampler's draws to a density, a distribution or replicates."""

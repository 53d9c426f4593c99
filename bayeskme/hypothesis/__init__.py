"""Tests of two samples, of several, and of independence: one contrast each."""

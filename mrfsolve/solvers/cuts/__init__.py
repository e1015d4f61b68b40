"""Minimum cuts, and the solvers built on them."""

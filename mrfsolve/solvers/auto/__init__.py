"""The default solver, which composes the others."""

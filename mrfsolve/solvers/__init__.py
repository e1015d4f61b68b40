"""The solvers, a folder a family, and what runs them."""

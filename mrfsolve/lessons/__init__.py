"""The steps of a solver on a small model, as a lecture would show them. The numbers come from the solvers."""

"""Sums over all labellings: marginals, log Z, samples and marginal MAP."""

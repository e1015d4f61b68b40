"""Train a chain CRF by its log-loss: the gradient is the features seen less the features expected."""

import numpy as np

import mrfsolve

LENGTH, LABELS = 8, 3
generator = np.random.default_rng(0)
truths = np.cumsum(generator.random((20, LENGTH)) < 0.2, axis=1) % LABELS  # labels mostly persist
inputs = np.eye(LABELS)[truths] + generator.normal(0, 0.7, (20, LENGTH, LABELS))

edges = [(node, node + 1) for node in range(LENGTH - 1)]
chain = mrfsolve.Model.from_arrays(np.zeros((LENGTH, LABELS)), edges, np.zeros((LABELS, LABELS)))
emission, transition = np.zeros((2, LABELS, LABELS))

for epoch in range(10):
    loss = 0.0
    for features, truth in zip(inputs, truths, strict=True):
        model = chain.with_costs(unary=features @ emission, pairwise=transition)
        found, seen = mrfsolve.marginals(model), np.eye(LABELS)[truth]
        loss += model.energy(truth) + found.log_z
        emission -= 0.03 * features.T @ (seen - found.marginals)
        transition -= 0.03 * (seen[:-1].T @ seen[1:] - found.factor_marginals.sum(axis=0))
    print(f"epoch {epoch}: loss {loss / len(truths):.3f}")

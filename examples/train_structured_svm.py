"""Train a structured SVM on small grids: the most violated constraint is a MAP with the loss taken off."""

import numpy as np

import mrfsolve

SIDE = 4
generator = np.random.default_rng(0)
truths = (np.arange(SIDE) < generator.integers(SIDE + 1, size=(12, 1, 1))).repeat(SIDE, axis=1).astype(int)
inputs = np.eye(2)[truths] + generator.normal(0, 0.6, (12, SIDE, SIDE, 2))
grid = mrfsolve.Model.from_grid(np.zeros((SIDE, SIDE, 2)), np.zeros((2, 2)))


def features_of(scores, labelling):
    """The energy is their dot product with the weights."""
    boundary = sum(np.count_nonzero(np.diff(labelling, axis=axis)) for axis in (0, 1))
    return np.array([-np.sum(scores * np.eye(2)[labelling]), boundary])


weights = np.zeros(2)
for epoch in range(6):
    loss = 0.0
    for scores, truth in zip(inputs, truths, strict=True):
        hamming = 1 - np.eye(2)[truth]
        model = grid.with_costs(unary=-weights[0] * scores - hamming, pairwise=weights[1] * (1 - np.eye(2)))
        violator = mrfsolve.solve(model, min_marginals="none")
        loss += model.energy(truth) - violator.energy
        weights -= 0.02 * (features_of(scores, truth) - features_of(scores, violator.labelling))
    print(f"epoch {epoch}: loss {loss / len(truths):.3f}")

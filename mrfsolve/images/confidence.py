"""How sure each pixel's label is, from the min-marginals."""

import numpy as np

from mrfsolve.kernels import Array
from mrfsolve.solvers.result import Result


def confidence_map(result: Result, tolerance: int = 0) -> Array:
    """From 0 to 1 for each node: m / (m + the median m), where m is how much more the best labelling costs that moves
    the node by more than `tolerance` labels. Where a min-marginal is an interval, its middle is taken."""
    found, labelling = result.min_marginals, result.labelling
    if found is None or labelling is None:
        raise ValueError("a confidence map needs a labelling and min-marginals")
    margins = np.empty(labelling.shape)
    for row, (lower, upper, labels) in enumerate(zip(found.lower, found.upper, labelling, strict=True)):
        middle = (lower + upper) / 2
        is_far = np.abs(np.arange(middle.shape[-1]) - labels[..., None]) > tolerance
        own = np.take_along_axis(middle, labels[..., None], axis=-1)[..., 0]
        margins[row] = middle.min(axis=-1, where=is_far, initial=np.inf) - own
    telling = margins[(margins > 0) & (margins < np.inf)]
    typical = np.median(telling) if len(telling) else 1.0
    return 1 - typical / (margins.clip(0) + typical)

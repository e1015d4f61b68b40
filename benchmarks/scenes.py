"""Segmentation problems made here, which nothing was tuned on. Each is the arguments of a Model builder."""

import itertools

import numpy as np
from scipy import ndimage, spatial
from skimage import color, data


def photograph(name, smoothness=2000, scale=1):
    """Colour histograms from a central box and from the border, and contrast-sensitive Potts."""
    image = getattr(data, name)()
    image = color.gray2rgb(image) if image.ndim == 2 else image[..., :3]
    image = ndimage.zoom(image, (scale, scale, 1), order=1).astype(float)
    height, width = image.shape[:2]
    bins = (image // 32).astype(int) @ [64, 8, 1]
    inside = np.zeros((height, width), bool)
    inside[height // 4 : -height // 4, width // 4 : -width // 4] = True
    counts = [np.bincount(bins[region], minlength=512) + 1 for region in (~inside, inside)]
    unary = np.stack([-100 * np.log(count / count.sum())[bins] for count in counts], axis=-1)
    steps = [(np.diff(image, axis=axis) ** 2).sum(axis=-1) for axis in (1, 0)]
    horizontal, vertical = (smoothness * (0.1 + np.exp(-step / (2 * step.mean()))) for step in steps)
    arrays = {"unary": unary, "pairwise": 1 - np.eye(2), "horizontal": horizontal, "vertical": vertical}
    return {name: array.astype(np.int32) for name, array in arrays.items()}


def volume(side=100, seed=0):
    """Noisy blobs, 26-connected."""
    generator = np.random.default_rng(seed)
    blobs = ndimage.gaussian_filter(generator.normal(size=(side,) * 3), 6) > 0
    seen = blobs + generator.normal(0, 0.8, blobs.shape)
    smooth = ndimage.gaussian_filter(seen, 1)
    offsets = np.array([offset for offset in itertools.product((-1, 0, 1), repeat=3) if offset > (0, 0, 0)])
    weights = [
        40 * np.exp(-8 * (smooth - np.roll(smooth, -offset, (0, 1, 2))) ** 2) / np.linalg.norm(offset)
        for offset in offsets
    ]
    unary = 100 * np.stack([seen**2, (seen - 1) ** 2], axis=-1)
    arrays = {"unary": unary, "pairwise": 1 - np.eye(2), "offsets": offsets, "weights": np.array(weights)}
    return {name: array.astype(np.int32) for name, array in arrays.items()}


def point_cloud(points=300_000, neighbours=8, seed=0):
    """Points in no particular order, each joined to its nearest neighbours."""
    generator = np.random.default_rng(seed)
    places = generator.random((points, 3))
    seen = (np.sin(9 * places).sum(axis=1) > 0.3) + generator.normal(0, 0.8, points)
    distances, nearest = spatial.KDTree(places).query(places, neighbours + 1)
    edges = np.sort(np.stack([np.repeat(np.arange(points), neighbours), nearest[:, 1:].reshape(-1)], axis=1), axis=1)
    edges, first = np.unique(edges, axis=0, return_index=True)
    weights = 150 * np.exp(-distances[:, 1:].reshape(-1)[first] / distances.mean())
    unary = 100 * np.stack([seen**2, (seen - 1) ** 2], axis=-1)
    arrays = {"unary": unary, "edges": edges, "pairwise": 1 - np.eye(2), "weights": weights}
    return {name: array.astype(np.int32) for name, array in arrays.items()}

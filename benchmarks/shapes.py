"""Models of awkward shapes, at any size. `scale` 1 takes about a tenth of a second; each grows in proportion to it."""

import networkx
import numpy as np

from mrfsolve import Model


def _costs(*shape):
    return np.random.default_rng(0).integers(100, size=shape).astype(float)


def _path(nodes):
    return np.stack([np.arange(nodes - 1), np.arange(1, nodes)], axis=1)


def chain(scale):
    return Model.from_arrays(_costs(100_000 * scale, 4), _path(100_000 * scale), _costs(4, 4))


def short_chain(scale):
    """With a table of its own on each edge."""
    return Model.from_arrays(_costs(5000 * scale, 4), _path(5000 * scale), _costs(5000 * scale - 1, 4, 4))


def star(scale):
    return Model.from_arrays(_costs(50_000 * scale, 3), _path(50_000 * scale) * [0, 1], _costs(3, 3))


def ladder(scale):
    return Model.from_grid(_costs(10_000 * scale, 3, 3), _costs(3, 3))


def clique(scale):
    """Attractive, so that the bound is tight."""
    nodes = int(300 * scale**0.5)
    return Model.from_arrays(_costs(nodes, 3), np.argwhere(np.tri(nodes, k=-1)), 1 - np.eye(3))


def triangles(scale):
    """Many tiny components, each with a cycle."""
    edges = (3 * np.arange(20_000 * scale)[:, None, None] + [(0, 1), (1, 2), (2, 0)]).reshape(-1, 2)
    return Model.from_arrays(_costs(len(edges), 3), edges, _costs(3, 3))


def patches(scale):
    """Many components, each a little too large to count as tiny."""
    patch = Model.from_grid(_costs(4, 4, 3), np.eye(3)).factors.nodes.reshape(-1, 2)
    edges = (16 * np.arange(500 * scale)[:, None, None] + patch).reshape(-1, 2)
    return Model.from_arrays(_costs(8000 * scale, 3), edges, _costs(3, 3))


def high_arity(scale):
    """A chain of factors over twelve nodes each."""
    count = 100 * scale
    tables = _costs(count, *[2] * 12)
    graph = networkx.Graph(factors=[{"nodes": range(9 * n, 9 * n + 12), "table": t} for n, t in enumerate(tables)])
    graph.add_nodes_from(range(9 * count + 3), labels=2)
    return Model.from_networkx(graph)


def many_labels(scale):
    """A short chain with a truncated quadratic term, and thousands of labels."""
    labels = 1000 * scale
    profile = np.minimum(np.arange(1 - labels, labels) ** 2 / 64, 5000)
    return Model.from_arrays(
        _costs(200, labels), _path(200), np.lib.stride_tricks.sliding_window_view(profile, labels)[::-1]
    )


def grid(scale):
    side = int(316 * scale**0.5)
    blocks = np.kron(_costs(side // 16 + 1, side // 16 + 1, 4), np.ones((16, 16, 1)))[:side, :side]
    return Model.from_grid(blocks + _costs(side, side, 4) // 2, 20 * (1 - np.eye(4)))


SHAPES = [chain, star, ladder, clique, triangles, patches, high_arity, many_labels, grid]

"""Binary cuts beside bkgco's BK and PyMaxflow. Times run from arrays to labelling."""

from functools import partial

import maxflow
import numpy as np
import scenes
from bkgco import BKGraph
from harness import CORPUS, best_of, geometric_mean, once, run_sections, show

from mrfsolve import Model, Session, solve

HEADINGS = ("peer s", "1 thread s", "2 threads s", "ratio, 1", "ratio, 2")


def edge_list(model):
    """The peers' input, made before their clock starts."""
    edges, weights = model.factors.nodes.reshape(-1, 2).astype(np.int32), model.factors.weight.astype(np.int32)
    return np.ascontiguousarray(model.unary.reshape(-1, 2)[:, ::-1]), edges, np.stack([weights, weights], axis=1)


def bk(terminals, edges, capacities):
    with BKGraph() as graph:
        graph.add_tweights(terminals)
        graph.add_edges(edges, capacities)
        flow = graph.maxflow()
        graph.get_segments()
    return flow


def beside_bk(name, build, arrays, repeats, listing=None):
    lists = edge_list(build(**arrays))
    ours = [lambda n=n: solve(build(**arrays), "graph-cut", threads=n, min_marginals="none") for n in (1, 2)]
    (peer, flow), (one, _), (two, result) = best_of(
        repeats, lambda: bk(*(listing(**arrays) if listing else lists)), *ours
    )
    assert result.status == "optimal" and result.energy == flow
    show(name, peer, one, two, peer / one, peer / two)
    return peer / one, peer / two


def grid_edge_list(unary, pairwise, horizontal, vertical):
    """What a user of the peer must make of a grid's arrays."""
    number = np.arange(unary.size // 2, dtype=np.int32).reshape(unary.shape[:2])
    ends = [np.append(number[:, :-1], number[:-1]), np.append(number[:, 1:], number[1:])]
    weights = np.append(horizontal, vertical)
    return unary.reshape(-1, 2)[:, ::-1].copy(), np.stack(ends, axis=1), np.stack([weights, weights], axis=1)


def images():
    """4-connected segmentations; then again, with the making of the peer's edge list on its clock."""
    grids = {name: dict(np.load(CORPUS / "vision" / f"{name}.npz")) for name in ("astronaut", "coffee", "retina")}
    grids |= {name: scenes.photograph(name) for name in ("chelsea", "rocket", "camera", "immunohistochemistry")}
    for listing in (None, grid_edge_list):
        show("", *HEADINGS)
        ratios = [beside_bk(name, Model.from_grid, arrays, 7, listing) for name, arrays in grids.items()]
        show("geometric mean", "", "", "", *map(geometric_mean, zip(*ratios, strict=True)))


def graphs():
    """A 26-connected volume of 100^3, and the 8 nearest neighbours of 300,000 points."""
    show("", *HEADINGS)
    beside_bk("volume", Model.from_lattice, scenes.volume(), 2)
    beside_bk("nearest neighbours", Model.from_arrays, scenes.point_cloud(), 3)


def solved_pymaxflow(model):
    terminals, edges, capacities = edge_list(model)
    graph = maxflow.Graph[int](len(terminals), len(edges))
    nodes = graph.add_grid_nodes(len(terminals))
    graph.add_edges(edges[:, 0], edges[:, 1], capacities[:, 0], capacities[:, 1])
    graph.add_grid_tedges(nodes, terminals[:, 0], terminals[:, 1])
    return graph, nodes, graph.maxflow()


def strokes():
    """Solving the volume again after each of ten strokes of seeds, beside PyMaxflow's reuse_trees."""
    model = Model.from_lattice(**scenes.volume())
    graph, nodes, _ = solved_pymaxflow(model)
    sessions = [Session(model), Session(model)]
    times = []
    for session in sessions:
        session.solve()
    for number in range(11):
        label, stroke = number % 2, nodes.reshape(model.shape)[9 * number : 9 * number + 3, 48:51, 20:80].reshape(-1)

        def peer(label=label, stroke=stroke):
            graph.add_grid_tedges(stroke, 10**6 * (1 - label), 10**6 * label)
            graph.mark_grid_nodes(stroke)
            graph.maxflow(reuse_trees=True)
            return graph.get_grid_segments(nodes)

        def ours(threads, label=label, stroke=stroke):
            sessions[threads - 1].fix(label, stroke)
            return sessions[threads - 1].solve(threads=threads)

        # Whichever session goes first finds memory that the peer has just freed, so they take turns.
        theirs, labelling = once(peer)
        runs = {threads: once(partial(ours, threads)) for threads in ((1, 2), (2, 1))[number // 2 % 2]}
        assert all(
            (result.status, result.energy) == ("optimal", model.energy(labelling)) for _, result in runs.values()
        )
        times.append((theirs, runs[1][0], runs[2][0]))
    theirs, one, two = np.mean(times[1:], axis=0)
    show("", *HEADINGS)
    show("one stroke", theirs, one, two, theirs / one, theirs / two)


def min_marginals():
    """Exact for every pixel of astronaut, beside a loop over PyMaxflow's reuse_trees on 20 runs of 100 pixels."""
    model = Model.from_grid(**np.load(CORPUS / "vision" / "astronaut.npz"))
    graph, nodes, _ = solved_pymaxflow(model)
    sides = graph.get_grid_segments(nodes).tolist()
    sample = (np.random.default_rng(0).integers(len(nodes) - 100, size=(20, 1)) + np.arange(100)).reshape(-1).tolist()

    def force(node):
        push = (10**6, 0) if sides[node] else (0, 10**6)
        graph.add_tedge(node, *push)
        graph.mark_node(node)
        flow = graph.maxflow(reuse_trees=True)
        graph.add_tedge(node, -push[0], -push[1])
        graph.mark_node(node)
        return flow

    def ours(threads):
        return solve(model, "graph-cut", threads=threads, min_marginals="exact", time_limit=None).min_marginals

    theirs, values = once(lambda: [force(node) for node in sample])
    theirs *= len(nodes) / len(sample)
    (one, _), (two, found) = best_of(1, lambda: ours(1), lambda: ours(2))
    assert found.exact and found.upper.reshape(-1, 2).max(axis=1)[sample].tolist() == values
    show("", *HEADINGS)
    show("all pixels", theirs, one, two, theirs / one, theirs / two)


if __name__ == "__main__":
    run_sections(images, graphs, strokes, min_marginals)

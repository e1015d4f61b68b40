"""The faults that users of other tools report, each through every solver and format that it can reach."""

import math
import re
from contextlib import suppress

import networkx
import numpy as np
import pytest
from oracle import Case, assert_true_claims, model_of

from mrfsolve import InputError, Model, SolverDeclined, marginals, read, solve, write
from mrfsolve.solvers.table import EXACT, SOLVERS

INF = math.inf
DIFFER, SAME = [[INF, 0], [0, INF]], [[0, INF], [INF, 0]]
SQUARES = np.subtract.outer(np.arange(4), np.arange(4)) ** 2
TRIANGLE = [(0, 1), (1, 2), (2, 0)]
# name: (label counts, factors, evidence)
FAULTS = {
    "disconnected parts": ([2] * 6, [((0, 1), [[1, 3], [4, 2]]), ((2, 3), [[5, 2], [1, 6]]), ((4,), [7, 3])], {}),
    "ties decoded node by node": ([2, 2], [((0, 1), DIFFER)], {}),
    "equal factors merged": ([2, 2], [((0,), [3, 0]), *[((0, 1), [[1, 4], [4, 3]])] * 2], {}),
    "transposed tables": ([3, 2], [((1, 0), [[5, 4, 1], [2, 6, 3]])], {}),
    "a forbidden label in a cycle": ([2] * 3, [((0,), [INF, 1]), *[(edge, [[0, 2], [1, 0]]) for edge in TRIANGLE]], {}),
    "a cost of 1e20 in a cycle": ([2] * 3, [((0,), [1, 2]), *[(edge, [[0, 1e20], [3, 1]]) for edge in TRIANGLE]], {}),
    "impossible evidence": ([2, 2], [((0, 1), SAME)], {0: 0, 1: 1}),
    "costs that differ by 1e-9": ([2, 2], [((0,), [1 + 1e-9, 1]), ((0, 1), [[1, 1 + 2e-9], [1 + 2e-9, 1]])], {}),
    "sums past 2^31": (
        [2] * 3,
        [((0,), [2**31 + 1, 2**31]), *[(edge, 2**31 * (2 - np.eye(2))) for edge in TRIANGLE]],
        {},
    ),
    "a term that is no metric": (
        [4] * 3,
        [((0,), [0, 9, 9, 9]), ((2,), [9, 9, 9, 0]), ((0, 1), SQUARES), ((1, 2), SQUARES)],
        {},
    ),
    "underflow on export": ([2], [((0,), [801, 800])], {}),
}
CANNOT_HOLD = {
    "uai": {"a cost of 1e20 in a cycle", "costs that differ by 1e-9", "sums past 2^31", "underflow on export"},
    "wcsp": {"a cost of 1e20 in a cycle", "costs that differ by 1e-9"},
}
PROVING = {
    "auto",
    "branch-and-bound",
    "ilp",
    "graph-cut",
    *(name for name, row in SOLVERS.items() if row.guarantees == EXACT),
}
SUMMING = [name for name, solver in SOLVERS.items() if solver.sums]


def case_of(fault, format, folder):
    labels, factors, evidence = FAULTS[fault]
    factors = [(scope, np.array(table, float)) for scope, table in factors]
    model = model_of(labels, factors).with_evidence(evidence)
    if format != "arrays":
        write(model, folder / f"a.{format}")
        model = read(folder / f"a.{format}")
    return Case(labels, factors, model, np.array([evidence.get(node, -1) for node in range(len(labels))]))


@pytest.mark.parametrize("format", ["arrays", "uai", "LG", "yaml", "json", "npz", "wcsp"])
@pytest.mark.parametrize("fault", FAULTS)
def test_small_faults(tmp_path, fault, format):
    if fault in CANNOT_HOLD.get(format, ()):
        with pytest.raises(InputError, match=r"an \.LG file"):
            case_of(fault, format, tmp_path)
        return
    case = case_of(fault, format, tmp_path)
    optimum = case.energies.min()
    for solver in SOLVERS:
        with suppress(SolverDeclined):
            result = solve(case.model, solver)
            if format in ("uai", "npz"):  # potentials round their costs, and NPZ pads the labels
                assert result.lower_bound - 1e-12 <= optimum <= result.energy + 1e-12, solver
            else:
                assert_true_claims(case, result)
            if optimum == INF or solver in PROVING:
                assert result.status == ("optimal" if optimum < INF else "infeasible"), solver
                assert result.energy == pytest.approx(optimum, rel=1e-15, abs=1e-12)
            assert result.labelling is not None or optimum == INF, solver
    for solver in SUMMING:
        with suppress(SolverDeclined):
            found = marginals(case.model, solver)
            assert found.exact or solver == "loopy-bp"
            if found.exact or ("cycle" not in fault and "2^31" not in fault):
                assert found.log_z == pytest.approx(np.logaddexp.reduce(-case.energies, axis=None), rel=1e-9, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.uai", "MARKOV 2 3 2 1 2 1 0 6 1 2 9 4 5 6"),
        ("a.fg", "1\n\n2\n1 0\n2 3\n6\n0 1\n1 4\n2 2\n3 5\n4 9\n5 6"),
        ("a.wcsp", "a 2 3 1 9\n3 2\n2 1 0 5 1\n0 2 0"),
        (
            "a.yaml",
            "nodes: {a: {labels: 3}, b: {labels: 2}}\nedges: [{nodes: [b, a], pairwise: [[5, 4, 1], [2, 6, 3]]}]",
        ),
    ],
)
def test_a_table_under_a_reversed_scope(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert solve(read(tmp_path / name)).labelling.tolist() == [2, 0]


CUT_OFF = {
    "a.uai": "MARKOV 2 2 2 2 1 0 2 0 1 2 1 2 4 1 2 3 4",
    "a.LG": "MARKOV 1 2 1 1 0 2 1 2",
    "a.fg": "2 1 0 2 1 1 3 2 0 1 2 2 2 0 1 3 2",
    "a.wcsp": "n 2 2 2 9 2 2 -1 0 0 1 1 4 1 1 0 -1",
    "a.maxcut": "3 2 1 2 1 2 3 1",
    "a.json": '{"nodes": { "a": [1, 2], "b": [3, 4] } }',
    "a.yaml": "{nodes: { a: [1, 2], b: [3, 4] } }",
    "a.bif": "network n { } variable a { type discrete [ 2 ] { x, y }; } probability ( a ) { table 0.5, 0.5; }",
}


@pytest.mark.parametrize("name", CUT_OFF)
def test_a_file_cut_after_any_token_is_refused_at_its_place(tmp_path, name):
    path, text = tmp_path / name, CUT_OFF[name]
    for token in re.finditer(r"\S+", text):
        path.write_text(text[: token.end()])
        if token.end() == len(text):
            assert read(path).node_count
        else:
            with pytest.raises(InputError, match=rf"{name}: line \d+: "):
                read(path)


def test_a_cut_off_archive_is_refused(problems, tmp_path):
    for name in ("a.npz", "a.yaml.gz", "a.uai.xz", "a.LG.bz2"):
        write(read(problems / "chain.yaml"), tmp_path / name)
        whole = (tmp_path / name).read_bytes()
        for length in range(0, len(whole), 7):
            (tmp_path / name).write_bytes(whole[:length])
            with pytest.raises(InputError, match=name):
                read(tmp_path / name)


@pytest.mark.parametrize("solver", [name for name in SUMMING if name != "exhaustive"])
def test_z_does_not_overflow(solver):
    assert marginals(Model.from_arrays(np.zeros((1100, 2)), [], np.eye(2)), solver).log_z == pytest.approx(
        1100 * math.log(2)
    )


@pytest.mark.parametrize("task", [solve, marginals])
def test_a_wide_model_is_declined_with_the_size_that_it_would_need(task):
    clique = Model.from_arrays(np.zeros((40, 2)), np.argwhere(np.tri(40, k=-1)), np.eye(2))
    with pytest.raises(SolverDeclined, match=r"width 39 it would need \d+ TB"):
        task(clique, "junction-tree")


@pytest.mark.parametrize("solver", ["auto", "tree", "junction-tree", "cutset", "graph-cut", "trws", "branch-and-bound"])
def test_a_chain_of_a_million_nodes(solver):
    nodes = 1_000_000
    unary, edges = np.zeros((nodes, 2)), np.stack([np.arange(nodes - 1), np.arange(1, nodes)], axis=1)
    unary[0, 0], unary[-1, 1] = 3, 4
    result = solve(Model.from_arrays(unary, edges, 5 * (1 - np.eye(2))), solver, min_marginals="none")
    assert (result.status, result.energy, result.labelling.any()) == ("optimal", 3, False)


@pytest.mark.parametrize(
    ("edges", "weights", "message"),
    [
        ([(0, 1), (1, 2)], [1, 1], r"edge 1 is \[1, 2\]"),
        ([(0, 1), (1, 1)], [1, 1], "edge 1 joins node 1 to itself"),
        ([(0, 1)], [math.nan], r"weights\[0\] is nan"),
        ([(-1, 0)], [1], "edge 0"),
    ],
)
def test_a_bad_edge_is_named(tmp_path, edges, weights, message):
    arrays = {"unary": np.zeros((2, 2)), "edges": edges, "pairwise": np.eye(2), "weights": weights}
    np.savez(tmp_path / "a.npz", **arrays)
    for build in (lambda: Model.from_arrays(**arrays), lambda: read(tmp_path / "a.npz")):
        with pytest.raises(InputError, match=message):
            build()


@pytest.mark.parametrize(("edge", "table"), [(("a", "a"), np.eye(2)), (("a", "b"), [[0, math.nan], [math.nan, 0]])])
def test_a_bad_edge_of_a_graph_is_named(edge, table):
    graph = networkx.Graph([(*edge, {"pairwise": table})])
    networkx.set_node_attributes(graph, 2, "labels")
    with pytest.raises(InputError, match=re.escape(f"edge {edge!r}")):
        solve(graph)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_labels_are_never_taken_for_indices(tmp_path, solver, suffix):
    text = "nodes:\n  n: {labels: [1, 2, 3], unary: [5, 0, 0]}\n  on: {labels: [yes, no], unary: [0, 7]}\n"
    (tmp_path / "a.yaml").write_text(text + "evidence: {n: 1, on: no}")
    write(read(tmp_path / "a.yaml"), tmp_path / f"b.{suffix}")
    result = solve(read(tmp_path / f"b.{suffix}"), solver)
    assert (result.assignment, result.energy) == ({"n": "1", "on": "no"}, 12)

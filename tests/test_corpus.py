"""Real problems with known answers, and random ones beside toulbar2."""

import csv
import math

import numpy as np
import pytest
from oracle import model_of, random_costs

from mrfsolve import read, solve

ONE_OF_EACH_FAMILY = [
    "Grids_29",
    "ImageAlignment_12",
    "giraffe_rescaled_5004.K10.F100.model",
    "Promedas_13",
    "pdb1e85",
    "wcsp_13",
    "didNotconverge4",
    "Segmentation_13",
    "rus_20_40_4_3",
    "pedigree34",
    "relational_3",
    "CSP_11",
]


@pytest.mark.parametrize("name", ONE_OF_EACH_FAMILY)
def test_competition_models(corpus, name):
    with (corpus / "map" / "reference.tsv").open() as file:
        row = next(row for row in csv.DictReader(file, delimiter="\t") if row["name"] == f"{name}.uai")
    is_provable = not name.startswith("giraffe")
    result = solve(read(corpus / "map" / f"{name}.uai.xz"), time_limit=120 if is_provable else 2)
    assert result.lower_bound <= float(row["best_energy"]) + 1e-6
    assert result.energy == pytest.approx(float(row["best_energy"]), rel=1e-7, abs=1e-6)
    assert result.status == ("optimal" if is_provable else "feasible")


@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("dialects/pedigree1.uai", 104.955),
        ("dialects/GeomSurf-7-gm256.uai.xz", 1078.430),
        ("dialects/1cb6.LG.xz", -132.406),
        ("wcsp/CELAR6-SUB0.wcsp.xz", 159),
        ("wcsp/cap131.wcsp.xz", 7_934_385),
        ("vision/astronaut.npz", 84_603_098),
        ("vision/coffee.npz", 75_414_265),
        ("vision/retina.npz", 380_677_760),
        ("vision/tsukuba.npz", 369_218),
    ],
)
def test_known_optima_are_proved(corpus, name, optimum):
    result = solve(read(corpus / name), time_limit=120)
    assert result.status == "optimal" and result.energy == pytest.approx(optimum, abs=1e-3)


def medium_model(seed):
    generator = np.random.default_rng(seed)
    nodes, most_labels, edges, triples = [(60, 2, 240, 0), (28, 6, 90, 0), (70, 3, 50, 45), (14, 14, 45, 0)][seed % 4]
    labels = generator.integers(2, most_labels + 1, nodes).tolist()
    scopes = [(node,) for node in range(nodes)]
    scopes += [tuple(generator.permutation(nodes)[:arity].tolist()) for arity in [2] * edges + [3] * triples]
    forbidden = 0.04 * (seed % 3 == 0)
    return labels, [(s, 9 + random_costs(generator, [labels[n] for n in s], "whole", forbidden)) for s in scopes]


@pytest.mark.parametrize("seed", range(24))
def test_optima_agree_with_toulbar2(seed):
    pytoulbar2 = pytest.importorskip("pytoulbar2", reason="pytoulbar2, of the bench group, is not installed")
    labels, factors = medium_model(seed)
    peer = pytoulbar2.CFN(10**6)
    for node, count in enumerate(labels):
        peer.AddVariable(f"x{node}", range(count))
    for scope, table in factors:
        peer.AddFunction([f"x{node}" for node in scope], np.minimum(table, 10**6).reshape(-1).tolist())
    found = peer.Solve()
    optimum = found[1] if found else math.inf
    for solver in ("auto", "branch-and-bound"):
        result = solve(model_of(labels, factors), solver, min_marginals="none")
        assert result.energy == result.lower_bound == optimum
        assert all(point.lower_bound <= optimum for point in result.trace)


def test_one_thread_and_a_seed_repeat_exactly():
    model = model_of(*medium_model(4))
    for options in ({}, {"solver": "local-search", "iterations": 5}):
        first, second = (solve(model, threads=1, seed=3, min_marginals="none", **options) for _ in range(2))
        assert [point[1:] for point in first.trace] == [point[1:] for point in second.trace]
        assert np.array_equal(first.labelling, second.labelling)

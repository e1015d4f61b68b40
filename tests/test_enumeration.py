"""Every solver in the table against enumeration: no energy, bound, status or interval is ever false."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_true_claims, cases

from mrfsolve import SolverDeclined, solve
from mrfsolve.kernels import sized_for
from mrfsolve.solvers.table import EXACT, SOLVERS

# The shapes of model that each exact solver must accept, and then prove.
PROVES = {
    "tree": ("tree",),
    "graph-cut": ("submodular", "convex"),
    **dict.fromkeys(["auto", "exhaustive", "junction-tree", "cutset"]),
}


def attempt(case, solver, **options):
    try:
        return solve(case.model, solver, fixed=case.fixed, **options)
    except SolverDeclined:
        return None


@pytest.mark.parametrize("solver", SOLVERS)
@given(case=cases(), iterations=st.sampled_from([None, None, 1, 3]))
def test_nothing_false_is_claimed(compiled, solver, case, iterations):
    result = attempt(case, solver, iterations=iterations)
    if result is not None:
        assert_true_claims(case, result)


@pytest.mark.parametrize("solver", PROVES)
@given(data=st.data())
def test_exact_solvers_prove_the_optimum_and_the_min_marginals(compiled, solver, data):
    case = data.draw(cases(PROVES[solver]) if PROVES[solver] else cases())
    result = solve(case.model, solver, fixed=case.fixed)
    assert result.status == ("optimal" if case.energies.min() < math.inf else "infeasible")
    assert_true_claims(case, result)
    if SOLVERS[solver].guarantees == EXACT:
        assert result.min_marginals.exact


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=40)
@given(case=cases())
def test_a_run_without_time_claims_nothing_false(compiled, solver, case):
    result = attempt(case, solver, time_limit=0)
    if result is not None:
        assert_true_claims(case, result)


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=30)
@given(case=cases())
def test_interpreted_and_compiled_kernels_agree(interpreted, solver, case):
    slow = attempt(case, solver, iterations=3, threads=1)
    slow_intervals = slow and slow.intervals(len(case.labels))
    with sized_for(math.nan):  # not tiny, whatever the limit
        fast = attempt(case, solver, iterations=3, threads=1)
        fast_intervals = fast and fast.intervals(len(case.labels))
    assert (slow is None) == (fast is None)
    if slow is not None:
        assert (slow.status, slow.energy, slow.lower_bound) == (fast.status, fast.energy, fast.lower_bound)
        assert np.array_equal(slow.labelling, fast.labelling)
        assert np.array_equal(slow_intervals.lower, fast_intervals.lower)

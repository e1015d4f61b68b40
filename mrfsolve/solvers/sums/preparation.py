"""A model made ready for summing. Every step keeps Z."""

import math
from dataclasses import replace

import numpy as np

from mrfsolve.errors import InputError, SolverDeclined
from mrfsolve.model.indexing import frozen, reduce_rows, starts_of
from mrfsolve.model.limits import MAX_COST
from mrfsolve.model.model import Model
from mrfsolve.model.restriction import Restriction, restrict
from mrfsolve.model.scale import Scale
from mrfsolve.model.tabulation import from_zero
from mrfsolve.model.unaries import unary_with_mask
from mrfsolve.solvers.image_scale import is_image
from mrfsolve.solvers.parts import may_have_parallel_factors, restriction_bytes
from mrfsolve.solvers.run import Run
from mrfsolve.solvers.simplify.supports import supported_labels


def tempered(model: Model, temperature: float) -> tuple[Model, float]:
    """The model's costs over the temperature, with each unary and term starting from 0; and the cost taken out."""
    scale = Scale(model)
    if scale.ceiling_binds:
        raise SolverDeclined("the model forbids totals at its upper bound, and no sum of tables can do that")
    if temperature < 1 and scale.survey.largest > MAX_COST * temperature:
        raise InputError(f"at this temperature, costs go beyond the limit of {MAX_COST:g}")
    starts, terms = starts_of(model.labels), model.terms.as_read()
    unary = unary_with_mask(model)
    least = terms.extremes()[0]
    uses = (
        model.lattice.links.weights.sum(dtype=float)
        if model.lattice
        else np.bincount(model.factors.term, model.factors.weight, len(least))
    )
    taken = [
        model.constant,
        *reduce_rows(np.minimum, unary, starts).tolist(),
        *(uses * np.where(least < math.inf, least, 0)).tolist(),
    ]
    values = from_zero(terms.values, terms.start, math.inf) / temperature
    terms = terms._replace(values=frozen(values), slope=frozen(terms.slope / temperature))
    offset = math.fsum(taken) / temperature
    lowered = replace(
        model, unary=frozen(from_zero(unary, starts, math.inf) / temperature), terms=terms, ceiling=math.inf
    )
    return (replace(lowered, constant=0.0), offset) if offset < math.inf else (replace(lowered, constant=math.inf), 0.0)


def prepared(model: Model, run: Run) -> tuple[bool, Restriction | None]:
    """Whether any labelling may be finite; and the model without the labels that none has, if that differs."""
    if model.constant == math.inf:
        return False, None
    if is_image(model) and run.options.solver in ("auto", "loopy-bp"):
        return True, None
    run.require_memory(restriction_bytes(model), "listing its factors")
    alive = supported_labels(model.flat, np.ones(len(model.unary), bool))
    if alive is None:
        return False, None
    if alive.all() and model.labels.min(initial=2) > 1 and not may_have_parallel_factors(model):
        return True, None
    return True, restrict(model, alive)

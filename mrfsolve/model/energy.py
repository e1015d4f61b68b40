"""The energy of a labelling, by a compensated float64 sum."""

import numpy as np

from mrfsolve.kernels import Array, kernel, sized_for
from mrfsolve.kernels.arithmetic import add_carefully, settled
from mrfsolve.model.factors import Factors
from mrfsolve.model.indexing import frozen
from mrfsolve.model.lattice import Links
from mrfsolve.model.terms import TABLE, Terms, origin_of, row_step_of


def lattice_energy(unary: Array, terms: Terms, links: Links, constant: float, labelling: Array) -> float:
    with sized_for(len(labelling) + links.weights.size):
        return float(_sum_lattice(unary, terms, links, float(constant), labelling))


def factor_energy(
    labels: Array, unary: Array, terms: Terms, factors: Factors, constant: float, labelling: Array
) -> float:
    with sized_for(len(labelling) + len(factors.nodes)):
        return float(_sum_factors(frozen(labels), unary, terms, factors, float(constant), labelling))


@kernel
def _sum_lattice(unary: Array, terms: Terms, links: Links, constant: float, labelling: Array) -> float:
    nodes = len(labelling)
    labels = len(unary) // max(nodes, 1)
    origin, row_step = origin_of(terms, 0), row_step_of(terms, 0, labels)
    total, lost = constant, 0.0
    for node in range(nodes):
        total, lost = add_carefully(total, lost, np.float64(unary[node * labels + labelling[node]]))
    agreement_is_free = terms.form[0] != TABLE and terms.values[origin] == 0
    for link in range(len(links.strides)):
        later, weights = labelling[links.strides[link] :], links.weights[link]
        earlier_step, later_step = (
            (np.int64(1), row_step) if links.backwards[link] else (row_step, np.int64(1))
        )
        for node in range(len(later)):
            if not (agreement_is_free and labelling[node] == later[node]) and weights[node] != 0:
                cost = terms.values[origin + earlier_step * labelling[node] + later_step * later[node]]
                total, lost = add_carefully(total, lost, np.float64(weights[node]) * cost)
    return settled(total, lost)


@kernel
def _sum_factors(
    labels: Array, unary: Array, terms: Terms, factors: Factors, constant: float, labelling: Array
) -> float:
    total, lost = constant, 0.0
    first_label = 0
    for node in range(len(labels)):
        total, lost = add_carefully(total, lost, np.float64(unary[first_label + np.int64(labelling[node])]))
        first_label += labels[node]
    for factor in range(len(factors.term)):
        term = factors.term[factor]
        entry = np.int64(0)
        for slot in range(factors.start[factor], factors.start[factor + 1]):
            node = factors.nodes[slot]
            entry = entry * row_step_of(terms, term, labels[node]) + labelling[node]
        cost = terms.values[origin_of(terms, term) + entry]
        total, lost = add_carefully(total, lost, factors.weight[factor] * cost)
    return settled(total, lost)

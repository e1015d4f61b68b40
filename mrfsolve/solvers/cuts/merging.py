"""A binary model in which some nodes are known to equal, or to oppose, others."""

from dataclasses import dataclass, replace

import numpy as np

from mrfsolve.kernels import Array
from mrfsolve.model.assembly import assemble_tables
from mrfsolve.model.indexing import starts_of
from mrfsolve.model.model import Model
from mrfsolve.solvers.cuts.submodular import binary_tables


@dataclass(frozen=True, eq=False)
class Merging:
    model: Model
    leaders: Array  # the larger model's node for each node here
    group: Array  # (N,) the node here that each follows
    opposes: Array  # (N,) 1 where it takes the other label

    def lift(self, labelling: Array, into: Array) -> None:
        into[:] = labelling[self.group] ^ self.opposes

    def project(self, labelling: Array) -> Array:
        return labelling[self.leaders]


def merge_nodes(model: Model, leader: Array, opposes: Array) -> Merging:
    """Each node takes its leader's label, or the other one. A leader leads itself."""
    leaders, group = np.unique(leader, return_inverse=True)
    factors, flip = model.factors, opposes[:, None] ^ np.arange(2)
    first, second = factors.nodes[::2], factors.nodes[1::2]
    tables = factors.weight[:, None] * binary_tables(model.terms)[factors.term]
    tables = np.take_along_axis(
        tables, (2 * flip[first, :, None] + flip[second, None, :]).reshape(-1, 4), axis=1
    )
    inside = group[first] == group[second]
    singles = np.concatenate(
        [np.take_along_axis(model.unary.reshape(-1, 2), flip, axis=1), tables[inside][:, ::3]]
    )
    scope = np.concatenate(
        [group, group[first[inside]], group[factors.nodes.reshape(-1, 2)[~inside]]], axis=None
    )
    arity = np.repeat([1, 2], [len(singles), np.count_nonzero(~inside)])
    costs = np.concatenate([singles, tables[~inside]], axis=None)
    smaller = assemble_tables(np.full(len(leaders), 2), starts_of(arity), scope, starts_of(2**arity), costs)
    return Merging(replace(smaller, constant=model.constant), leaders, group, opposes)

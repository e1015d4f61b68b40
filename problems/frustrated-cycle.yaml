# Three nodes that all want to differ, with two labels between them. One edge must pay, so the
# optimum is 4. The relaxation puts every node at one half, so trws and lp cannot prove it.
labels: 2
nodes:
  a: [0, 1]
  b: [0, 0]
  c: [1, 0]
edges:
  - {nodes: [a, b], pairwise: &differ [[4, 0], [0, 4]]}
  - {nodes: [b, c], pairwise: *differ}
  - {nodes: [c, a], pairwise: *differ}

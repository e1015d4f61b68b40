# Four binary nodes in a chain. The optimum is 13, at 1 0 0 1.
labels: 2
nodes:
  a: {unary: [5, 2]}
  b: {unary: [2, 4]}
  c: {unary: [3, 6]}
  d: [7, 3]                    # short for {unary: ...}
edges:                         # rows belong to the first node
  - {nodes: [a, b], potts: 1}
  - {nodes: [b, c], pairwise: [[1, 3], [2, 0]]}
  - {nodes: [c, d], pairwise: [[0, 1], [4, 1]]}

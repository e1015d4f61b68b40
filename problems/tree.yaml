# A tree whose nodes have different numbers of labels. Two passes of messages solve it exactly.
nodes:
  root: [2, 0, 3]
  left: [1, 4]
  right: [3, 1, 0, 2]
  leaf1: [0, 5]
  leaf2: [4, 0, 1]
edges:
  - {nodes: [root, left], pairwise: [[0, 2], [5, 1], [1, 0]]}
  - {nodes: [root, right], linear: 2}
  - {nodes: [left, leaf1], potts: 3}
  - {nodes: [right, leaf2], quadratic: 1}

# Cutting a bright object out of this 3 x 4 picture. Neighbours of like brightness pay more to differ.
# The model is submodular, so one minimum cut solves it.
#   2 1 3 2
#   1 8 4 7
#   3 7 9 8
labels: [ground, object]
nodes:
  p00: [0, 6]
  p01: [1, 7]
  p02: [1, 5]
  p03: [0, 6]
  p10: [1, 7]
  p11: [6, 0]
  p12: [2, 4]
  p13: [5, 1]
  p20: [1, 5]
  p21: [5, 1]
  p22: [7, 1]
  p23: [6, 0]
edges:
  - {nodes: [p00, p01], potts: 3}
  - {nodes: [p01, p02], potts: 3}
  - {nodes: [p02, p03], potts: 3}
  - {nodes: [p10, p11], potts: 1}
  - {nodes: [p11, p12], potts: 3}
  - {nodes: [p12, p13], potts: 3}
  - {nodes: [p20, p21], potts: 3}
  - {nodes: [p21, p22], potts: 3}
  - {nodes: [p22, p23], potts: 3}
  - {nodes: [p00, p10], potts: 3}
  - {nodes: [p01, p11], potts: 1}
  - {nodes: [p02, p12], potts: 3}
  - {nodes: [p03, p13], potts: 1}
  - {nodes: [p10, p20], potts: 3}
  - {nodes: [p11, p21], potts: 3}
  - {nodes: [p12, p22], potts: 1}
  - {nodes: [p13, p23], potts: 3}

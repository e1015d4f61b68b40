# A 3 x 4 spin glass: some neighbours want to agree (a positive weight) and some to differ (a negative one).
# Its frustrated squares leave local minima, and a gap in the relaxation.
labels: [down, up]
nodes:
  p00: [0, -1]
  p01: [0, -1]
  p02: [0, 1]
  p03: [0, 0]
  p10: [0, 0]
  p11: [0, 0]
  p12: [0, 1]
  p13: [0, -1]
  p20: [0, 0]
  p21: [0, -1]
  p22: [0, 0]
  p23: [0, 1]
edges:
  - {nodes: [p00, p01], potts: 2}
  - {nodes: [p01, p02], potts: 2}
  - {nodes: [p02, p03], potts: 6}
  - {nodes: [p10, p11], potts: 5}
  - {nodes: [p11, p12], potts: 3}
  - {nodes: [p12, p13], potts: -4}
  - {nodes: [p20, p21], potts: -5}
  - {nodes: [p21, p22], potts: 3}
  - {nodes: [p22, p23], potts: 2}
  - {nodes: [p00, p10], potts: -5}
  - {nodes: [p01, p11], potts: -5}
  - {nodes: [p02, p12], potts: -4}
  - {nodes: [p03, p13], potts: 6}
  - {nodes: [p10, p20], potts: 4}
  - {nodes: [p11, p21], potts: 6}
  - {nodes: [p12, p22], potts: -3}
  - {nodes: [p13, p23], potts: -4}

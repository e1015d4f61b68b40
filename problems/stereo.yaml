# Disparities for a 2 x 3 patch. Truncated linear costs are a metric, which expansion moves like.
labels: 4
nodes:                         # how badly each disparity matches
  p00: [0, 3, 5, 6]
  p01: [1, 2, 6, 5]
  p02: [6, 4, 1, 0]
  p10: [2, 0, 4, 7]
  p11: [5, 3, 2, 3]
  p12: [7, 5, 0, 1]
edges:
  - {nodes: [p00, p01], linear: 2, truncate: 2}
  - {nodes: [p01, p02], linear: 2, truncate: 2}
  - {nodes: [p10, p11], linear: 2, truncate: 2}
  - {nodes: [p11, p12], linear: 2, truncate: 2}
  - {nodes: [p00, p10], linear: 2, truncate: 2}
  - {nodes: [p01, p11], linear: 2, truncate: 2}
  - {nodes: [p02, p12], linear: 2, truncate: 2}

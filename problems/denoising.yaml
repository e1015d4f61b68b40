# Smoothing the noisy signal 1 0 2 5 4. Truncation lets the one real step survive.
labels: 6
nodes:                         # (label - sample) squared
  t0: [1, 0, 1, 4, 9, 16]
  t1: [0, 1, 4, 9, 16, 25]
  t2: [4, 1, 0, 1, 4, 9]
  t3: [25, 16, 9, 4, 1, 0]
  t4: [16, 9, 4, 1, 0, 1]
edges:
  - {nodes: [t0, t1], quadratic: 2, truncate: 4}
  - {nodes: [t1, t2], quadratic: 2, truncate: 4}
  - {nodes: [t2, t3], quadratic: 2, truncate: 4}
  - {nodes: [t3, t4], quadratic: 2, truncate: 4}

# Decoding six noisy bits. Each factor over three bits forbids an odd number of ones.
labels: 2
nodes:                         # the cost of each bit, given what was received
  b1: [4, 0]
  b2: [0, 3]
  b3: [2, 0]
  b4: [0, 1]                   # this one arrived wrong
  b5: [3, 0]
  b6: [0, 4]
factors:
  - {nodes: [b1, b2, b4], table: &even [[[0, inf], [inf, 0]], [[inf, 0], [0, inf]]]}
  - {nodes: [b2, b3, b5], table: *even}
  - {nodes: [b1, b3, b6], table: *even}

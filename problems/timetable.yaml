# Five exams in three slots. Exams that share students may not share a slot: inf forbids it.
labels: [morning, noon, evening]
nodes:                         # how unwelcome each slot is
  algebra: [0, 2, 5]
  biology: [1, 0, 4]
  chemistry: [0, 3, inf]
  drama: [4, 1, 0]
  economics: [0, 1, 2]
edges:
  - {nodes: [algebra, biology], pairwise: &clash [[inf, 0, 0], [0, inf, 0], [0, 0, inf]]}
  - {nodes: [algebra, chemistry], pairwise: *clash}
  - {nodes: [biology, chemistry], pairwise: *clash}
  - {nodes: [chemistry, economics], pairwise: *clash}
  - {nodes: [biology, drama], pairwise: *clash}
  - {nodes: [drama, economics], pairwise: *clash}

# A Bayesian network with evidence: the lawn is wet but the street is dry. What is the likeliest story?
values: potentials
labels: [no, yes]
nodes: [overcast, rain, hose, lawn_wet, street_wet]
factors:                       # one row for each case of the parents; the child is innermost
  - {child: overcast, table: [0.6, 0.4]}
  - {child: rain, parents: [overcast], table: [[0.95, 0.05], [0.35, 0.65]]}
  - {child: hose, parents: [overcast], table: [[0.55, 0.45], [0.9, 0.1]]}
  - child: lawn_wet
    parents: [rain, hose]
    table: [[[0.98, 0.02], [0.1, 0.9]], [[0.15, 0.85], [0.01, 0.99]]]
  - {child: street_wet, parents: [rain], table: [[0.97, 0.03], [0.2, 0.8]]}
evidence: {lawn_wet: yes, street_wet: no}

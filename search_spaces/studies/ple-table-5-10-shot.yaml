# PLE's Table 5, 10-shot: its five ablations.
benchmark: cfid-10
preset: paper
methods: [ple]
arms:
  w/o prefix: {method: ple, set: {prefix_length: 0}}
  w/o memory: {method: ple, set: {memory: none}}
  w/o TKT: {method: ple, set: {teacher: false}}
  w/o PSR: {method: ple, set: {memory: random}}
  w/o DWR: {method: ple, set: {weighting: fixed}}
orders: paper
seeds: 3

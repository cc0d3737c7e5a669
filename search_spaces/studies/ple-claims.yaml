# PLE's main table and its ablations on a CPU: three of CFID's tasks, each of them last once.
benchmark: cfid-5
tasks: [ATIS, HWU64, SNIPS]
methods: [ple-original, lc, l-pn, pn-agem, pn-joint]
arms:
  w/o prefix: {method: ple-original, set: {prefix_length: 0}}
  w/o memory: {method: ple-original, set: {memory: none}}
  w/o TKT: {method: ple-original, set: {teacher: false}}
  w/o PSR: {method: ple-original, set: {memory: random}}
  w/o DWR: {method: ple-original, set: {weighting: fixed}}
set: {dev_rows: 10, test_rows: 500, variant_rows: 1}
orders: ATIS,HWU64,SNIPS;HWU64,SNIPS,ATIS;SNIPS,ATIS,HWU64
seeds: 3
against: ple-original

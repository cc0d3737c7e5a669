# How PLE predicts. The trials share the training of `ple-original`, so they differ in nothing else.
method: ple-original
benchmark: cfid-5
tasks: [HWU64, SNIPS, MSLU, TOP]
set: {dev_rows: 400, test_rows: 1000, variant_rows: 1}
search:
  join_depths: [false, true]
  shrinkage: {low: 0.4, high: 1.0}
seed: 400
trials: 8
orders: 2
final_streams: 3
confirm_orders: 8

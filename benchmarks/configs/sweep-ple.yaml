# How PLE predicts, against `ple-original`. All trials train alike, so their differences are exact.
method: ple-original
benchmark: cfid-5
tasks: [HWU64, SNIPS, MSLU, TOP]
set: {dev_rows: 300, test_rows: 700, variant_rows: 1}
search:
  join_depths: [true]
  shrinkage: {low: 0.6, high: 0.95}
seed: 400
trials: 3
orders: 1
final_streams: 1
confirm_orders: 6

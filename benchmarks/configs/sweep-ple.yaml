# Settings that hold PLE's old tasks more firmly, against its preset, which lies outside this space.
# Only the student's settings are searched, so all trials share their teachers.
method: ple
benchmark: cfid-5
tasks: [ATIS, BANKING77, HWU64, MTOP, SNIPS, MSLU, TOP]
set: {dev_rows: 200, test_rows: 300, variant_rows: 1}
search:
  student_rate_factor: {low: 0.25, high: 0.8, log: true}
  memory_distillation: {low: 0.5, high: 3.0, log: true}
  token_dropout: [0.1]
  scale_episodes: [true]
  replay_by: [intent]
  replay_ways: [24]
trials: 3
orders: 2
final_streams: 1
confirm_orders: 6

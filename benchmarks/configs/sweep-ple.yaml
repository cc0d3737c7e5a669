# PLE's continual model, starting from the preset `small` of 1f50ad2. All trials share their teachers.
method: ple
benchmark: cfid-5
tasks: [ATIS, BANKING77, MTOP, MSLU]
set: {dev_rows: 300, test_rows: 500, variant_rows: 1}
search:
  student_rate_factor: {low: 0.2, high: 1.0, log: true}
  memory_distillation: [0.0, 1.5, 3.0, 6.0]
  token_dropout: [0.0, 0.1]
  scale_episodes: [false, true]
  replay_by: [task, intent]
  replay_ways: [12, 24]
trials: 8
orders: 2
final_streams: 2
confirm_orders: 6

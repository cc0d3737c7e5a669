# PLE's departures from its paper, against `ple-original`, which lies outside this space.
# Only settings of the student vary, so all trials share their teachers.
method: ple-original
benchmark: cfid-5
tasks: [ATIS, HWU64, SNIPS, MSLU, TOP]
set: {dev_rows: 300, test_rows: 500, variant_rows: 1}
search:
  student_rate_factor: {low: 0.5, high: 1.0, log: true}
  memory_distillation: {low: 0.5, high: 1.5, log: true}
  shrinkage: {low: 0.75, high: 0.92}
  join_depths: [true]
  distillation_weight: [0.25]
  learning_rate: [7.0e-4]
  episodes: [60]
  student_episodes: [80]
  scale_episodes: [true]
  ways: [12]
  episode_shots: [3]
  neighbours: [0.5]
  token_dropout: [0.1]
  token_noise: [0.1]
  similarity_weight: [1.0]
  memory: [all]
  replay_by: [size]
  replay_ways: [24]
  replay_temperature: [0.1]
seed: 300
trials: 3
orders: 2
final_streams: 1
confirm_orders: 0

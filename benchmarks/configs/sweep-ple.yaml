# PLE's departures from its paper, against `ple-original`, which lies outside this space.
# Only settings of the student vary, so all trials share their teachers.
method: ple-original
benchmark: cfid-5
tasks: [ATIS, HWU64, SNIPS, MSLU, TOP]
set: {dev_rows: 300, test_rows: 500, variant_rows: 1}
search:
  student_rate_factor: {low: 0.35, high: 0.6, log: true}
  distillation_weight: {low: 0.1, high: 0.4, log: true}
  memory_distillation: {low: 0.7, high: 2.0, log: true}
  learning_rate: [7.0e-4]
  episodes: [60]
  student_episodes: [105]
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
seed: 200
trials: 3
orders: 2
final_streams: 2
confirm_orders: 8

small: # the last six are from the sweep in benchmarks/configs/sweep-ple.yaml
  adapter_rank: 256
  learning_rate: 1.5e-3
  student_episodes: 45
  replay_temperature: 0.06
  student_rate_factor: 0.56
  memory_distillation: 1.65
  token_dropout: 0.1
  scale_episodes: true
  replay_by: intent
  replay_ways: 24
base:
  adapter_rank: 256
  learning_rate: 5.0e-4
  student_episodes: 45
  replay_temperature: 0.06
  replay_ways: 12
paper: # 15M parameters and a rate of 1e-4 are the paper's; it gives no other value
  prefix_length: 30
  adapter_rank: 768
  learning_rate: 1.0e-4
  episodes: 200
  student_episodes: 200
  dropout: 0.1

small: &light
  adapter_rank: 256
  learning_rate: 1.5e-3
  student_episodes: 45
  replay_ways: 12
  replay_temperature: 0.06
base:
  <<: *light
  learning_rate: 5.0e-4
paper: # 15M parameters and a rate of 1e-4 are the paper's; it gives no other value
  prefix_length: 30
  adapter_rank: 768
  learning_rate: 1.0e-4
  episodes: 200
  student_episodes: 200
  dropout: 0.1

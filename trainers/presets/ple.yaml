small: &light
  learning_rate: 2.0e-3
  student_episodes: 60
base: *light
paper: # 15M parameters and a rate of 1e-4 are the paper's; it gives no other value
  prefix_length: 30
  adapter_rank: 768
  learning_rate: 1.0e-4
  episodes: 200
  student_episodes: 200
  dropout: 0.1

small: &light # as PLE's teacher
  adapter_rank: 256
  learning_rate: 1.5e-3
  variant_rows: 200 # without its task, a row is read once for every task
base:
  <<: *light
  learning_rate: 5.0e-4
paper: # as for PLE
  prefix_length: 30
  adapter_rank: 768
  learning_rate: 1.0e-4
  episodes: 200
  dropout: 0.1

small: &light # as many episodes as PLE's teacher and student have together
  learning_rate: 2.0e-3
  episodes: 80
base: *light
paper: # as for PLE
  prefix_length: 30
  adapter_rank: 768
  learning_rate: 1.0e-4
  episodes: 200
  dropout: 0.1

small: &light
  learning_rate: 1.0e-4
  variant_rows: 200 # without its task, a row is read once for every task
base:
  <<: *light
  learning_rate: 5.0e-5
paper: # the rate is the paper's; it gives no other value
  learning_rate: 2.0e-5
  episodes: 200
  dropout: 0.1

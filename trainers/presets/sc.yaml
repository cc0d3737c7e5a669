small: &light
  learning_rate: 1.0e-4
  head_learning_rate: 1.0e-2
  variant_rows: 200 # without its task, a row is read once for every task
base:
  <<: *light
  learning_rate: 5.0e-5
paper: # the rate and the batch size (8 with 10 shots) are the paper's; it gives no epochs
  learning_rate: 2.0e-5
  head_learning_rate: 2.0e-5
  batch_size: 4
  epochs: 20
  dropout: 0.1

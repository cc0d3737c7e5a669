small: &light
  learning_rate: 3.0e-5
  head_learning_rate: 1.0e-2
base:
  <<: *light
  learning_rate: 2.0e-5
paper: # the rate and the batch size (8 with 10 shots) are the paper's; it gives no epochs
  learning_rate: 2.0e-5
  head_learning_rate: 2.0e-5
  batch_size: 4
  epochs: 20
  dropout: 0.1

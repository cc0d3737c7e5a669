small: &light
  learning_rate: 3.0e-4
  head_learning_rate: 1.0e-2
  epochs: 2
  min_steps: 40
base: *light
paper: # the authors' batch is 8 on each of 8 GPUs
  learning_rate: 1.0e-3
  head_learning_rate: 1.0e-3
  batch_size: 64
  epochs: 1
  dropout: 0.1

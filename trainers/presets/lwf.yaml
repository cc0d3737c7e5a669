small: &light
  learning_rate: 1.0e-5
  head_learning_rate: 1.0e-2
  epochs: 2
  min_steps: 40
base: *light
paper: # its paper is on images: these are the values of Zheng, Qiu and Ma 2024 for intents
  learning_rate: 1.0e-5
  head_learning_rate: 1.0e-3
  batch_size: 4
  dropout: 0.1

small: &light
  learning_rate: 3.0e-5
  head_learning_rate: 1.0e-3
  warm_up_epochs: 1
base: *light
paper: # as in the authors' configs for CLINC150
  learning_rate: 1.0e-5
  head_learning_rate: 1.0e-3
  batch_size: 4
  dropout: 0.1

small: &quick
  learning_rate: 3.0e-3
base: *quick
paper:
  learning_rate: 1.0e-3
  mask_learning_rate: 5.0e-3

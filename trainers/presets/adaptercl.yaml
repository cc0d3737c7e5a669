small: &quick
  learning_rate: 3.0e-3
base: *quick
paper:
  learning_rate: 1.0e-3

small: &light
  shrinkage: 0.1
base: *light
paper: *light

small: &light # a sixth of the memory of the paper's 10,000
  random_features: 4096
base: *light

small: &light
  learning_rate: 3.0e-5
base: *light

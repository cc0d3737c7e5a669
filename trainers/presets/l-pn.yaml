small: &light
  learning_rate: 3.0e-5
base:
  <<: *light
  learning_rate: 2.0e-5
paper: # the rate is the paper's; it gives no other value
  learning_rate: 2.0e-5
  episodes: 200
  dropout: 0.1

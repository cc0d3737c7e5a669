small: &light
  learning_rate: 1.0e-4
  old_episodes: 40 # so that the cost grows with the number of tasks, not with its square
base:
  <<: *light
  learning_rate: 5.0e-5

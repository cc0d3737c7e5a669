small: &light # so that the cost grows with the number of tasks, not with its square
  old_episodes: 80
base: *light

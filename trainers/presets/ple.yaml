# What `ple` changes in the presets of `ple-original`. docs/methods.md gives the reasons.
small:
  learning_rate: 7.0e-4
  student_rate_factor: 0.5
  episodes: 60
  student_episodes: 80
  scale_episodes: true
  ways: 12
  episode_shots: 3
  neighbours: 0.5
  token_dropout: 0.1
  token_noise: 0.1
  distillation_weight: 0.25
  similarity_weight: 1.0
  memory: all
  replay_by: size
  replay_ways: 24
  replay_temperature: null
  memory_distillation: 1.0
  join_depths: true
  shrinkage: 0.85

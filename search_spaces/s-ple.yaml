# A prefix and adapter for each task: their sizes, rate and episodes.
method: s-ple
search:
  learning_rate: {low: 1.0e-4, high: 1.0e-2, log: true}
  prefix_length: [0, 5, 10, 20, 40]
  adapter_rank: [16, 32, 64, 128, 256]
  temperature: {low: 0.02, high: 0.5, log: true}
  episodes: [20, 40, 80, 160]
  ways: [8, 16, 32]

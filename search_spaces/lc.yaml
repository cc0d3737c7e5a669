# The lifelong classifier: how fast and how long the shared backbone is tuned.
method: lc
search:
  learning_rate: {low: 5.0e-6, high: 5.0e-4, log: true}
  head_learning_rate: {low: 1.0e-4, high: 1.0e-1, log: true}
  batch_size: [8, 16, 32]
  epochs: [5, 10, 20]
  dropout: [0.0, 0.1]

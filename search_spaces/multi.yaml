# Joint training: how fast and how long the mixed tasks are learned.
method: multi
search:
  learning_rate: {low: 2.0e-5, high: 1.0e-3, log: true}
  epochs: [1, 2, 3, 5]
  batch_size: [8, 16, 32]
  answer_weight: {low: 1.0, high: 16.0, log: true}

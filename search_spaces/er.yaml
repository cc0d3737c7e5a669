# Experience replay: how much of a fixed memory goes into each batch.
method: er
search:
  learning_rate: {low: 2.0e-5, high: 1.0e-3, log: true}
  epochs: [1, 2, 3, 5]
  replay_ratio: {low: 0.1, high: 2.0, log: true}

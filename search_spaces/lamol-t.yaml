# LAMOL with a token for each task: how much it replays, and how it samples.
method: lamol-t
search:
  learning_rate: {low: 2.0e-5, high: 1.0e-3, log: true}
  replay_ratio: {low: 0.05, high: 1.0, log: true}
  top_k: [10, 20, 50]
  answer_weight: {low: 1.0, high: 16.0, log: true}

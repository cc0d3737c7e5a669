# The modular method: how each task's adapter is trained, and its heads.
method: modular
search:
  learning_rate: {low: 5.0e-4, high: 1.0e-2, log: true}
  effort: {low: 2.0, high: 12.0, log: true}
  adapter_rank: [32, 64, 128]
  temperature: {low: 0.03, high: 0.3, log: true}
  token_dropout: {low: 0.0, high: 0.3}
  token_noise: {low: 0.0, high: 0.3}
  label_names: [true, false]
  neighbours: {low: 0.0, high: 1.0}
  ridge: {low: 0.005, high: 0.3, log: true}

# The lifelong prototypical network: its rate and its episodes.
method: l-pn
search:
  learning_rate: {low: 5.0e-6, high: 5.0e-4, log: true}
  temperature: {low: 0.02, high: 0.5, log: true}
  episodes: [20, 40, 80, 160]
  ways: [8, 16, 32]

# Ridge regression on random features: their number, and the ridge.
method: ranpac
search:
  random_features: [1024, 2048, 4096, 10000]
  ridge: {low: 1.0e-3, high: 10.0, log: true}

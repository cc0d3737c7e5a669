# Streaming LDA has one setting: how far to trust the covariance.
method: slda
search:
  shrinkage: {low: 1.0e-4, high: 1.0, log: true}

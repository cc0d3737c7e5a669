# EWC: the penalty's scale follows the backbone's Fisher information, so its range is wide.
method: ewc
search:
  learning_rate: {low: 2.0e-5, high: 1.0e-3, log: true}
  penalty: {low: 1.0e+3, high: 1.0e+11, log: true}

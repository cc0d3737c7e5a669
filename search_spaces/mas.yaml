# MAS: the penalty's scale follows the backbone's logits, so its range is wide.
method: mas
search:
  learning_rate: {low: 2.0e-5, high: 1.0e-3, log: true}
  penalty: {low: 1.0e-2, high: 1.0e+5, log: true}

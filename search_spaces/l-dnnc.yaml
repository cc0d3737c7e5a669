# Lifelong DNNC: its rate and its pairs. A longer shortlist costs more to predict.
method: l-dnnc
search:
  learning_rate: {low: 5.0e-6, high: 2.0e-4, log: true}
  negatives: [1, 2, 4, 8]
  shortlist: [10, 20, 40]
  label_smoothing: [0.0, 0.1]

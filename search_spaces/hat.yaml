# HAT: how many units there are to share, and how sparingly a task takes them.
method: hat
search:
  learning_rate: {low: 3.0e-4, high: 2.0e-2, log: true}
  adapter_rank: [128, 512, 2048]
  mask_learning_rate: {low: 1.0e-3, high: 0.3, log: true}
  sparsity: {low: 0.1, high: 30.0, log: true}
  max_sharpness: [25, 100, 400, 800]

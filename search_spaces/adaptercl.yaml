# AdapterCL: the size of each task's adapters, and how they are trained.
method: adaptercl
search:
  learning_rate: {low: 3.0e-4, high: 2.0e-2, log: true}
  epochs: [1, 2, 3, 5]
  adapter_rank: [25, 50, 100, 200]

# The prefix, adapter, temperature and learning rate of PLE as its paper has it.
method: ple-original
search:
  prefix_length: [0, 5, 10, 20, 40]
  adapter_rank: [16, 32, 64, 128, 256]
  temperature: {low: 0.02, high: 0.5, log: true}
  learning_rate: {low: 1.0e-4, high: 1.0e-2, log: true}

# CTR: HAT's masks, and the capsules that carry knowledge between tasks.
method: ctr
search:
  learning_rate: {low: 3.0e-4, high: 2.0e-2, log: true}
  adapter_rank: [128, 512, 2048]
  sparsity: {low: 0.1, high: 30.0, log: true}
  transfer_capsules: [1, 3, 6]
  capsule_size: [4, 16, 64]

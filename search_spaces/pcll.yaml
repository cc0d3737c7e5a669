# PCLL: its Gaussian latent, its replay and its distillation.
method: pcll
search:
  learning_rate: {low: 2.0e-5, high: 1.0e-3, log: true}
  replay_ratio: {low: 0.05, high: 1.0, log: true}
  latent_dim: [8, 32, 128, 512]
  kl_weight: {low: 0.005, high: 1.0, log: true}
  kd_alpha: {low: 0.0, high: 1.0}
  kd_temperature: {low: 1.0, high: 4.0}

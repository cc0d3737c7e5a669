# The settings of both papers on one model: DCL, tuned through PLE's prefix and adapter.
method: dcl
set:
  tuning: prefix_adapter
  learning_rate: 2.0e-3 # every trained weight is new: ten times the rate of full tuning
  latent_rate_factor: 1.0
search:
  prefix_length: [5, 10, 20, 40]
  adapter_rank: [16, 32, 64, 128, 256]
  latent_dim: [8, 32, 128, 512]
  kd_alpha: {low: 0.1, high: 1.0}
  kd_temperature: {low: 1.0, high: 5.0}

small: &quick
  reader_layers: 1
  latent_rate_factor: 10.0
  kl_weight: 0.3
  kd_alpha: 0.5
base: *quick
paper:
  slots:
    latent_dim: 512
    kd_alpha: 1.0

# DCL's latent variable, distillation and replay.
method: dcl
search:
  latent_dim: [8, 32, 128, 512]
  kd_alpha: {low: 0.1, high: 1.0}
  kd_temperature: {low: 1.0, high: 5.0}
  divergence: [js, kl]
  replay_ratio: {low: 0.1, high: 1.0}
  learning_rate: {low: 3.0e-5, high: 5.0e-4, log: true}

# L2KD: its replay, and how closely it follows each task's teacher.
method: l2kd
search:
  learning_rate: {low: 2.0e-5, high: 1.0e-3, log: true}
  replay_ratio: {low: 0.05, high: 1.0, log: true}
  kd_alpha: {low: 0.25, high: 1.0}
  kd_temperature: {low: 1.0, high: 4.0}

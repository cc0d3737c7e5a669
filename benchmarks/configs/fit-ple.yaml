# How firmly PLE's student holds the old tasks, on all of CFID in random orders.
# Only settings of the student vary, so all trials share their teachers.
method: ple
benchmark: cfid-5
set: {dev_rows: 400, variant_rows: 1}
search:
  student_rate_factor: {low: 0.35, high: 1.4, log: true}
  memory_distillation: {low: 0.15, high: 1.5, log: true}
  distillation_weight: {low: 0.1, high: 1.0, log: true}
objective: forgetting
seed: 500
trials: 6
orders: 2
final_streams: 2
confirm_orders: 0

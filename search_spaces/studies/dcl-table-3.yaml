# DCL's Table 3: KL against JS distillation on slots, order by order.
benchmark: dcl-slot
preset: paper
arms:
  "dcl with KL": {method: dcl, set: {divergence: kl}}
  "dcl with JS": {method: dcl, set: {divergence: js}}
orders: paper
seeds: 1

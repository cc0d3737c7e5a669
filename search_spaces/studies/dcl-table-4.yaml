# DCL's Table 4: KL against JS distillation on intents, order by order.
benchmark: dcl-intent
preset: paper
arms:
  "dcl with KL": {method: dcl, set: {divergence: kl}}
  "dcl with JS": {method: dcl, set: {divergence: js}}
orders: paper
seeds: 1

# DCL's Table 2, slots: a Gaussian against a Dirichlet latent, both distilled by KL.
benchmark: dcl-slot
preset: paper
methods: [pcll]
arms:
  "dcl with KL": {method: dcl, set: {divergence: kl}}
orders: paper
seeds: 1

# DCL's Table 2, intents: a Gaussian against a Dirichlet latent, both distilled by KL.
benchmark: dcl-intent
preset: paper
methods: [pcll]
arms:
  "dcl with KL": {method: dcl, set: {divergence: kl}}
orders: paper
seeds: 1

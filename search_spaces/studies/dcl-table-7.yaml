# DCL's Table 7: the dimension of z.
benchmark: dcl-intent
preset: paper
arms:
  "KL, z 128": {method: dcl, set: {divergence: kl, latent_dim: 128}}
  "JS, z 8": {method: dcl, set: {divergence: js, latent_dim: 8}}
  "JS, z 128": {method: dcl, set: {divergence: js, latent_dim: 128}}
orders: paper
seeds: 1

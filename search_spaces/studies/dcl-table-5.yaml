# DCL's Table 5: the number of pseudo samples.
benchmark: dcl-intent
preset: paper
arms:
  "pcll, ratio 0.05": {method: pcll, set: {replay_ratio: 0.05}}
  "pcll, ratio 0.2": {method: pcll, set: {replay_ratio: 0.2}}
  "pcll, ratio 0.5": {method: pcll, set: {replay_ratio: 0.5}}
  "pcll, ratio 1.0": {method: pcll, set: {replay_ratio: 1.0}}
  "dcl, ratio 0.1": {method: dcl, set: {replay_ratio: 0.1}}
  "dcl, ratio 0.2": {method: dcl, set: {replay_ratio: 0.2}}
  "dcl, ratio 0.4": {method: dcl, set: {replay_ratio: 0.4}}
  "dcl, ratio 0.5": {method: dcl, set: {replay_ratio: 0.5}}
orders: paper
seeds: 1

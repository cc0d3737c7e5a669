small: &light
  backbone: cross-encoder/nli-MiniLM2-L6-H768
  learning_rate: 6.0e-5
  batch_size: 16
  epochs: 2
  min_steps: 30
  variant_rows: 20 # without its task, a row is read once for every task
base:
  <<: *light
  backbone: cross-encoder/nli-roberta-base
  learning_rate: 2.0e-5
  epochs: 3
  min_steps: 80
paper: # DNNC's released defaults, but with pairs sampled; every shot is matched
  backbone: cross-encoder/nli-roberta-base
  learning_rate: 1.0e-5
  batch_size: 4
  negatives: 91 # about 370 pairs a step
  epochs: 7
  shortlist: 100000
  dropout: 0.1
  variant_rows: 20

small: &quick
  backbone: distilbert/distilgpt2
  learning_rate: 2.0e-4
  epochs: 2
  min_steps: 30
  batch_size: 16
  dropout: 0.0
  train_embeddings: false
  answer_weight: 4.0
  curve_points: 2
  replay_ratio: 1.0
  slots:
    epochs: 6
    learning_rate: 6.0e-4
base:
  <<: *quick
  backbone: openai-community/gpt2
paper: # section 4.3; the defaults are its settings for intents
  backbone: openai-community/gpt2
  curve_points: 4
  slots:
    epochs: 10
    max_tokens: 50

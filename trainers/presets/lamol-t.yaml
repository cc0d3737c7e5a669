paper:
  average_over: tokens
  sequence_weight: 0.25 # LAMOL's lambda

paper:
  sequence_weight: 0.25 # LAMOL's lambda

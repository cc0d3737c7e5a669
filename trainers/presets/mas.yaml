small: &quick
  penalty: 1.0
base: *quick
paper:
  importance_rows: 1024

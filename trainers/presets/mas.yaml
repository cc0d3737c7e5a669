small: &quick
  penalty: 5.0
base: *quick
paper:
  penalty: 5.0
  importance_rows: 1024

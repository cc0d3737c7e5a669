small: &quick
  penalty: 50.0
base: *quick
paper:
  penalty: 50.0
  importance_rows: 1024

small: &quick
  penalty: 1.0e+5
base: *quick
paper:
  penalty: 1.0e+5
  importance_rows: 1024

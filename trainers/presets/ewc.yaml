small: &quick
  penalty: 3.0e+7
base: *quick
paper:
  penalty: 3.0e+7
  importance_rows: 1024

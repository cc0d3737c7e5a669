small: &quick
  memory_size: 100
base: *quick

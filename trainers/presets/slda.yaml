paper: # Hayes and Kanan's
  shrinkage: 1.0e-4

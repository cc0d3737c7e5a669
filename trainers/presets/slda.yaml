small: &light # for five shots, which say little about a covariance
  shrinkage: 0.9
base: *light
paper: # Hayes and Kanan's
  shrinkage: 1.0e-4

# DCL's Table 1, slots: Score and LCA of every method.
benchmark: dcl-slot
preset: paper
methods:
  [finetune, ewc, mas, hat, ctr, adaptercl, l2kd, lamol-g, lamol-t, er, pcll, dcl, multi]
orders: paper
seeds: 1

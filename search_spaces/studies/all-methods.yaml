# One short stream of every method, for accuracy against time.
benchmark: dcl-intent-mini
tasks: [SNIPS, CLINC150]
shots: 10
methods:
  [dcl, pcll, l2kd, l-dnnc, ewc, mas, hat, ctr, lamol-g, lamol-t, er, multi, finetune, adaptercl,
   ple, ple-original, modular, s-ple, lc, sc, l-pn, s-pn, pn-agem, pn-joint, der++, lwf, o-lora,
   seq-lora, seq-star, frozen, slda, ranpac, klda]
set: {replay_ratio: 0.2, curve_points: 1, dev_rows: 10, test_rows: 200, variant_rows: 1}
orders: SNIPS,CLINC150
seeds: 1
against: modular

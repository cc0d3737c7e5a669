# One short stream of every method, on the tasks of `dcl-claims`, for accuracy against time.
benchmark: dcl-intent-mini
tasks: [SNIPS, ATIS, CLINC150]
methods:
  [modular, ple, ple-original, s-ple, lc, sc, l-pn, pn-agem, pn-joint, s-pn, frozen, slda, ranpac,
   klda, seq-star, der++, lwf, o-lora, seq-lora, l-dnnc,
   dcl, pcll, er, multi, finetune, lamol-g, lamol-t, l2kd, ewc, mas, hat, ctr, adaptercl]
set: {replay_ratio: 0.2, curve_points: 1, dev_rows: 100, test_rows: 300, variant_rows: 10}
orders: SNIPS,ATIS,CLINC150
seed: 2
seeds: 1
against: modular

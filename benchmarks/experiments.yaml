# The streams behind docs/results.md. In each entry, a list stands for one stream with each value.
cfid:
  - method: [modular, ple, frozen]
    benchmark: [cfid-5, cfid-10]
    seed: [0, 1, 2]
  - method: modular
    benchmark: [cfid-5, cfid-10]
    seed: [0, 1, 2]
    set: {label_names: false}
  - seed: [0, 1, 2]
    method: [lc, l-pn, pn-agem, pn-joint, sc, s-pn, s-ple, slda, ranpac]
    benchmark: cfid-5

ablations:
  - seed: [0, 1, 2]
    method: ple
    benchmark: cfid-5
    set:
      - {prefix_length: 0}
      - {memory: none}
      - {teacher: false}
      - {memory: random}
      - {weighting: fixed}

dnnc:
  - {method: l-dnnc, benchmark: cfid-5, set: {test_rows: 200, dev_rows: 20}}

cfid-base:
  - seed: [0, 1, 2]
    method: [ple, modular, frozen]
    benchmark: cfid-5
    preset: base
    set: {dev_rows: 100, variant_rows: 100}

task-free:
  - method: [modular, frozen]
    benchmark: clinc150
    seed: [0, 1, 2]
    set: [{shots: 10, split_into: 10}, {shots: 10}]
  - method: [modular, frozen]
    benchmark: banking77
    seed: [0, 1, 2]
    set: [{shots: 10, split_into: 7}, {shots: 10}]

dcl-intent-mini:
  - order: [1, 2]
    method: [dcl, pcll, finetune, ewc, mas, hat, ctr, adaptercl, l2kd, lamol-g, lamol-t, er]
    benchmark: dcl-intent-mini
  - {order: 1, method: multi, benchmark: dcl-intent-mini}
  - {order: [1, 2], method: dcl, benchmark: dcl-intent-mini, set: {divergence: kl}}

dcl-slot-mini:
  - order: [1, 2]
    method: [dcl, pcll, finetune]
    benchmark: dcl-slot-mini
  - {order: 1, method: multi, benchmark: dcl-slot-mini}

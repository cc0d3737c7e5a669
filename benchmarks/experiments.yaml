# The streams behind docs/results.md. In each entry, a list stands for one stream with each value.
rates: # each stream's last setting is the one that is being chosen
  - method: lc
    benchmark: cfid-5
    test: false
    set:
      - {<<: &three {tasks: [HWU64, MTOP, LEYZER], dev_rows: 500, variant_rows: 10}, learning_rate: 3.0e-5}
      - {<<: *three, learning_rate: 1.0e-4}
      - {<<: *three, learning_rate: 3.0e-4}
  - method: l-pn
    benchmark: cfid-5
    test: false
    set:
      - {<<: *three, episodes: 40, learning_rate: 3.0e-5}
      - {<<: *three, episodes: 40, learning_rate: 1.0e-4}
      - {<<: *three, episodes: 40, learning_rate: 3.0e-4}
  - method: pn-agem
    benchmark: cfid-5
    test: false
    set:
      - {<<: *three, learning_rate: 3.0e-5}
      - {<<: *three, learning_rate: 1.0e-4}
  - method: ple
    benchmark: cfid-5
    preset: base
    test: false
    set:
      - {<<: *three, learning_rate: 5.0e-4}
      - {<<: *three, learning_rate: 1.5e-3}
  - method: l-dnnc
    benchmark: cfid-5
    test: false
    set:
      - &hwu {tasks: [HWU64], dev_rows: 200, variant_rows: 1, epochs: 2, min_steps: 30, learning_rate: 6.0e-5}
      - {<<: *hwu, learning_rate: 2.0e-4}
  - method: slda
    benchmark: cfid-5
    test: false
    set:
      - {<<: *three, shrinkage: 1.0e-4}
      - {<<: *three, shrinkage: 0.01}
      - {<<: *three, shrinkage: 0.1}
      - {<<: *three, shrinkage: 0.5}
      - {<<: *three, shrinkage: 0.9}
      - {<<: *three, shrinkage: 0.99}
  - method: ranpac
    benchmark: cfid-5
    test: false
    set:
      - {<<: *three, ridge: 1.0e-3}
      - {<<: *three, ridge: 0.01}
      - {<<: *three, ridge: 0.1}
      - {<<: *three, ridge: 1.0}
  - method: finetune
    benchmark: dcl-intent-mini
    test: false
    set:
      - {<<: &one {tasks: [CLINC150], curve_points: 1}, learning_rate: 7.0e-5}
      - {<<: *one, learning_rate: 2.0e-4}
      - {<<: *one, learning_rate: 6.0e-4}
  - method: [adaptercl, hat, ctr]
    benchmark: dcl-intent-mini
    test: false
    set:
      - {<<: *one, learning_rate: 1.0e-3}
      - {<<: *one, learning_rate: 3.0e-3}
      - {<<: *one, learning_rate: 1.0e-2}
  - method: ewc
    benchmark: dcl-intent-mini
    test: false
    set:
      - {<<: &two {tasks: [SNIPS, ATIS], dev_rows: 100, curve_points: 1, importance_rows: 32}, penalty: 3.0e+7}
      - {<<: *two, penalty: 3.0e+8}
      - {<<: *two, penalty: 3.0e+6}
  - method: mas
    benchmark: dcl-intent-mini
    test: false
    set:
      - {<<: *two, penalty: 50.0}
      - {<<: *two, penalty: 500.0}
      - {<<: *two, penalty: 5.0}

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
    set: {dev_rows: 100}
  - {method: [lc, l-pn, pn-agem], benchmark: cfid-10, set: {dev_rows: 100}}

ablations:
  - seed: [0, 1, 2]
    method: ple
    benchmark: cfid-5
    set:
      - &four {tasks: [CLINC150, ATIS, HWU64, BANKING77], dev_rows: 100, variant_rows: 100}
      - {<<: *four, prefix_length: 0}
      - {<<: *four, memory: none}
      - {<<: *four, teacher: false}
      - {<<: *four, memory: random}
      - {<<: *four, weighting: fixed}

dnnc: # only its final score is measured: the other figures of its line rest on one row a task
  - {method: l-dnnc, benchmark: cfid-5, stage_rows: 1, set: {test_rows: 100, dev_rows: 1}}

cfid-base:
  - &base
    seed: [0, 1, 2]
    method: [modular, frozen]
    benchmark: cfid-5
    preset: base
    set: {dev_rows: 100, variant_rows: 100}
  - {<<: *base, method: ple, stage_rows: 300}

dcl-intent-mini:
  - order: [1, 2]
    method: [dcl, pcll, finetune, ewc, mas, hat, ctr, adaptercl, l2kd, lamol-g, lamol-t, er]
    benchmark: dcl-intent-mini
  - {order: 1, method: multi, benchmark: dcl-intent-mini}
  - {order: 2, method: mas, benchmark: dcl-intent-mini, set: {penalty: 50.0}}
  - {order: [1, 2], method: dcl, benchmark: dcl-intent-mini, set: {divergence: kl}}

backbones: # with the rates of the presets' own backbones
  - method: [frozen, ple]
    benchmark: cfid-5
    set:
      - {<<: &others {tasks: [ATIS, HWU64, SNIPS], test_rows: 500}, backbone: distilbert/distilbert-base-uncased}
      - {<<: *others, backbone: intfloat/e5-small-v2}
  - method: [finetune, dcl]
    benchmark: dcl-intent-mini
    set: {tasks: [SNIPS, ATIS], curve_points: 1, backbone: HuggingFaceTB/SmolLM2-135M-Instruct}

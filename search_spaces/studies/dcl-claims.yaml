# DCL's claims on a CPU: three short tasks, each of them last once, at the paper's replay ratio.
benchmark: dcl-intent-mini
tasks: [SNIPS, ATIS, CLINC150]
methods: [dcl, pcll, er, multi]
set: {replay_ratio: 0.2, curve_points: 1, dev_rows: 100, test_rows: 300, variant_rows: 10}
orders: SNIPS,ATIS,CLINC150;ATIS,CLINC150,SNIPS;CLINC150,SNIPS,ATIS
seeds: 3
against: dcl

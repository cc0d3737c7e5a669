# PLE's Table 3, 10-shot: accuracy, forgetting and learning accuracy, averaged over the steps.
benchmark: cfid-10
preset: paper
methods: [lc, l-dnnc, l-pn, pn-agem, ple, sc, s-pn, s-ple, pn-joint]
set: {lc.batch_size: 8, sc.batch_size: 8}
orders: paper
seeds: 3

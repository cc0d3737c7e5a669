# PLE's Table 3, 5-shot: accuracy, forgetting and learning accuracy, averaged over the steps.
benchmark: cfid-5
preset: paper
methods: [lc, l-dnnc, l-pn, pn-agem, ple, sc, s-pn, s-ple, pn-joint]
orders: paper
seeds: 3

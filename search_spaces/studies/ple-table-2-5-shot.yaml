# PLE's Table 2, 5-shot: each task's accuracy after the last task.
benchmark: cfid-5
preset: paper
methods: [lc, l-dnnc, l-pn, pn-agem, ple, pn-joint]
orders: paper
seeds: 3

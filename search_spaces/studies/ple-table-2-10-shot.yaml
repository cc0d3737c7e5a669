# PLE's Table 2, 10-shot: each task's accuracy after the last task.
benchmark: cfid-10
preset: paper
methods: [lc, l-dnnc, l-pn, pn-agem, ple, pn-joint]
set: {lc.batch_size: 8}
orders: paper
seeds: 3

# PLE's Figure 6, right: each task's final accuracy over five random orders.
benchmark: cfid-5
preset: paper
methods: [ple]
orders: 5
seeds: 1

# PLE's Table 4: trainable and stored parameters. Its streams are among those of Table 3.
benchmark: cfid-5
preset: paper
methods: [lc, l-dnnc, l-pn, pn-agem, ple, sc, s-pn, s-ple, pn-joint]
orders: paper
seeds: 1

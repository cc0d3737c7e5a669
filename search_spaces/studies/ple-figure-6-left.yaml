# PLE's Figure 6, left: ATIS learned after CLINC150, against ATIS learned alone (sc, s-pn, s-ple).
benchmark: cfid-5
preset: paper
methods: [lc, l-dnnc, l-pn, pn-agem, ple, sc, s-pn, s-ple, pn-joint]
tasks: [CLINC150, ATIS]
orders: [[CLINC150, ATIS]]
seeds: 3

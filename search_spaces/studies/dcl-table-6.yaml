# DCL's Table 6: diversity. After each task, a run logs pseudo_dist_1 to 4 and real_dist_1 to 4.
benchmark: dcl-intent
preset: paper
methods: [lamol-g, lamol-t, pcll, dcl]
orders: paper
seeds: 1

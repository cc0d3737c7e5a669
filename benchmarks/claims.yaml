# The claims of both papers, under the study that tests them. claims.py explains the keys.
ple-claims:
  # Table 2
  - {text: It ends above LC, paper: 26.76, methods: [ple-original, lc]}
  - {text: It ends above L-PN, paper: 4.28, methods: [ple-original, l-pn]}
  - {text: It ends above PN-AGEM, paper: 3.16, methods: [ple-original, pn-agem]}
  - {text: It ends at most 1 point below PN-Joint, paper: 0.09, methods: [ple-original, pn-joint], above: -1}
  # Table 3
  - {text: It forgets less than LC, paper: -19.75, methods: [ple-original, lc], metric: avg_forgetting, below: 0}
  - {text: It forgets less than L-PN, paper: -2.0, methods: [ple-original, l-pn], metric: avg_forgetting, below: 0}
  - {text: It forgets less than PN-AGEM, paper: -1.95, methods: [ple-original, pn-agem], metric: avg_forgetting, below: 0}
  # Figure 6
  - {text: Its best and worst orders end under 2 points apart, methods: [ple-original], below: 2}
  # Table 5
  - {text: The prefix adds accuracy, paper: 0.41, methods: [ple-original, w/o prefix], metric: avg_score}
  - {text: The memory adds accuracy, paper: 1.93, methods: [ple-original, w/o memory], metric: avg_score}
  - {text: The teacher (TKT) adds accuracy, paper: 2.8, methods: [ple-original, w/o TKT], metric: avg_score}
  - {text: The choice of memory (PSR) adds accuracy, paper: 1.09, methods: [ple-original, w/o PSR], metric: avg_score}
  - {text: The Pareto weights (DWR) add accuracy, paper: 0.52, methods: [ple-original, w/o DWR], metric: avg_score}
  - {text: The memory lessens forgetting, paper: -3.87, methods: [ple-original, w/o memory], metric: avg_forgetting, below: 0}
  - {text: It ends above L-DNNC, paper: 2.94}
  - {text: "It ends above LC, L-DNNC, L-PN and PN-AGEM with 10 shots", paper: 0.62}
  - {text: It learns ATIS after CLINC150 better than L-PN, paper: 13.0}
  - {text: It has better backward transfer than PN-AGEM with 10 shots}
dcl-claims:
  # Table 1
  - {text: It ends above PCLL, paper: 3.48, methods: [dcl, pcll]}
  - {text: Its LCA is above PCLL's, paper: 4.22, methods: [dcl, pcll], metric: lca}
  - {text: It ends above ER, paper: 15.54, methods: [dcl, er]}
  - {text: Its LCA is above ER's, paper: 14.85, methods: [dcl, er], metric: lca}
  - {text: It ends at most 5 points below joint training, paper: -2.52, methods: [dcl, multi], above: -5}
  # Table 6
  - {text: Its pseudo samples beat PCLL's on Dist-1, paper: 2.56, methods: [dcl, pcll], metric: pseudo_dist_1}
  - {text: Its pseudo samples beat PCLL's on Dist-2, paper: 4.53, methods: [dcl, pcll], metric: pseudo_dist_2}
  - {text: Its pseudo samples beat PCLL's on Dist-3, paper: 3.39, methods: [dcl, pcll], metric: pseudo_dist_3}
  - {text: Its pseudo samples beat PCLL's on Dist-4, paper: 1.68, methods: [dcl, pcll], metric: pseudo_dist_4}
  - {text: It ends above the nine other baselines, paper: 12.58}
  - {text: Its pseudo samples are more diverse than LAMOL's, paper: 12.99}
  - {text: "On slots, it ends above all baselines", paper: 1.77}
  - {text: "On slots, it ends at most 5 points below joint training", paper: -3.43}
  - {text: "A Dirichlet latent beats a Gaussian one, both with KL distillation", paper: 2.58}
  - {text: Jensen-Shannon distillation beats KL, paper: 0.9}
  - {text: It beats PCLL with half as many pseudo samples, paper: 1.41}
  - {text: "With 8 latent dimensions, it beats KL distillation with 128", paper: 0.68}
  - {text: It beats PCLL on Llama 2, paper: 5.72}

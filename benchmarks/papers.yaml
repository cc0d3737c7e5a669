# Figures as the two papers print them.
cfid-5: # PLE, Tables 2 and 3 (for sc, s-pn and s-ple, Table 3's mean over steps)
  {ple: 85.61, lc: 58.85, l-dnnc: 82.67, l-pn: 81.33, pn-agem: 82.45, pn-joint: 85.52,
   sc: 86.62, s-pn: 86.90, s-ple: 86.93}
cfid-10:
  {ple: 88.16, lc: 59.47, l-dnnc: 86.59, l-pn: 87.42, pn-agem: 87.54, pn-joint: 90.49,
   sc: 90.69, s-pn: 90.76, s-ple: 90.48}
ple-by-task: # Table 2, 5 shots
  {CLINC150: 88.70, ATIS: 87.91, HWU64: 76.46, BANKING77: 74.90, MTOP: 76.14, SNIPS: 93.40,
   LEYZER: 89.68, MSLU: 95.06, TOP: 88.27}
ablations: # Table 5, 5 shots: accuracy and forgetting, averaged over steps
  whole: [85.15, 0.99]
  w/o prefix: [84.74, 2.55]
  w/o memory: [83.22, 4.86]
  w/o TKT: [82.35, 0.84]
  w/o PSR: [84.06, 1.85]
  w/o DWR: [84.63, 1.11]
dcl-intent-mini: # DCL, Table 1, on the full-size tasks
  {dcl: 93.73, pcll: 90.25, multi: 96.25, finetune: 14.09, ewc: 14.16, mas: 14.15, hat: 73.92,
   ctr: 67.44, adaptercl: 81.15, l2kd: 35.22, lamol-g: 50.30, lamol-t: 51.81, er: 78.19}
dcl-slot-mini:
  {dcl: 77.37, pcll: 74.48, multi: 80.80, finetune: 15.38, ewc: 15.67, mas: 15.59, hat: 61.99,
   ctr: 63.84, adaptercl: 75.60, l2kd: 44.16, lamol-g: 45.12, lamol-t: 44.83, er: 44.95}

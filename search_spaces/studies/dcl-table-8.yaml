# DCL's Table 8: Llama 2 with LoRA, in the first order. The model is gated: accept its licence first.
benchmark: dcl-intent
preset: paper
methods: [pcll, dcl]
set: {backbone: meta-llama/Llama-2-7b-hf, tuning: lora}
orders: [1]
seeds: 1

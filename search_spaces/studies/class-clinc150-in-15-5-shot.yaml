# Class-incremental learning at 5 shots. Each seed draws the shots, and deals the intents out anew.
benchmark: clinc150-in-15
shots: 5
protocol: class
methods: [modular, frozen, ple-original, klda, seq-star, der++, lwf, o-lora, seq-lora]
orders: 1
seeds: 3

# Class-incremental learning on whole training sets. Each seed deals the intents out anew.
benchmark: banking77-in-7
protocol: class
methods: [modular, frozen, ple-original, klda, seq-star, der++, lwf, o-lora, seq-lora]
orders: 1
seeds: 3

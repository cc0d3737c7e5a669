# Six random settings from the space of lc, on dev, with orders crossed with seeds.
benchmark: cfid-5
tasks: [ATIS, SNIPS, MSLU, TOP]
orders: 2
seeds: 2
set: {dev_rows: 200, test_rows: 1, variant_rows: 1}
arms:
  '0': {method: lc, set: {learning_rate: 6.3e-05, head_learning_rate: 0.014, batch_size: 8, epochs: 20, dropout: 0}}
  '1': {method: lc, set: {learning_rate: 0.00019, head_learning_rate: 0.0039, batch_size: 16, epochs: 20, dropout: 0.1}}
  '2': {method: lc, set: {learning_rate: 0.00045, head_learning_rate: 0.025, batch_size: 16, epochs: 20, dropout: 0}}
  '3': {method: lc, set: {learning_rate: 1.7e-05, head_learning_rate: 0.021, batch_size: 16, epochs: 5, dropout: 0}}
  '4': {method: lc, set: {learning_rate: 2.6e-05, head_learning_rate: 0.002, batch_size: 8, epochs: 5, dropout: 0.1}}
  '5': {method: lc, set: {learning_rate: 6.9e-05, head_learning_rate: 0.0021, batch_size: 8, epochs: 10, dropout: 0}}

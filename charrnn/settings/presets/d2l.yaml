# The recipe of Dive into Deep Learning (d2l.ai), chapters 9 and 10, for The Time Machine.
# For the book's vanilla RNN, add --cell rnn --lr 1 --epochs 100.
# Every setting that bears on the result is pinned, so that it never changes.
cell: gru
layers: 1
hidden: 32
embed: 0
init-std: 0.01
keep-bias: 0
dropout: 0
weight-dropout: 0
lower: true
letters-only: true
train-windows: 10000
val-windows: 5000
seq-len: 32
batch: 1024
epochs: 50
optimizer: sgd
lr: 4
warmup: 0
schedule: constant
weight-decay: 0
clip: 1
precision: float32
val-every: 10

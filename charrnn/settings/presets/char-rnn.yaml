# The classic shape of Andrej Karpathy's char-rnn, trained with charrnn's optimiser and budget.
cell: lstm
layers: 2
hidden: 128
embed: 0
batch: 50
seq-len: 50

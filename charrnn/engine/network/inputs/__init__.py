"""The inputs are what the first layer is given. Each kind of input has two methods:

forward(ids, state, sums, scratch)
    Writes or adds its share of the first layer's sums (slab, positions, hidden), and returns what
    it looked up.
backward(looked_up, d_sums, gradients, scratch)
    Turns the gradient of those sums into the gradients of its own weights.
"""

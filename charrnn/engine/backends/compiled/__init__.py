"""The `compiled` backend: Numba compiles the loops, and these files supply the primitives.

    backend.py   the backend itself
    kernels.py   hands a function and all that it calls to Numba
    linking.py   lets kernels share the products' machine code
    spinning.py  lets threads wait for each other without sleeping
    cache.py     keeps the machine code on disk
    helper.py    lets a second process share the first compiling
    vector.py    a vector register that behaves like a NumPy array
    each.py      `each`: a rule run on vectors
    products.py  `matmul` and `matmul_add`, on packed weights
    mixed.py     the same in 16 bits, with the arithmetic of bfloat16.py
    tile.py      their inner loop: a block of the product held in registers
    amx.py       that loop on Intel's matrix unit
    buffers.py   buffers on the stack, and transposing
    host.py      the size of a block on this processor
    views.py     the primitives that select or copy rows
    softmax.py   the softmax
    norms.py, ngram_rows.py, truncation.py and votes.py are the other primitives
    denormals.py switches off the processor's slow path for tiny numbers

LLVM IR is a typed assembly language with as many registers as one likes. Code here that takes a
`builder` does no arithmetic: it runs once, while compiling, and writes the instructions that will.
"""

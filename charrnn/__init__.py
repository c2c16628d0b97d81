"""Character language models: RNN, LSTM and GRU over one BPTT engine.

The command line is the public interface. Every module in this package is internal.
"""

__version__ = "0.1.0"

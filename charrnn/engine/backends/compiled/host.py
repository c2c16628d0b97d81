"""This file chooses the shape of register tile that suits the processor."""

import os
from typing import NamedTuple

from llvmlite import binding
from numba import config
from numba.core.codegen import get_host_cpu_features

from charrnn.system.errors import UsageError

# Numba compiles for these features. With NUMBA_CPU_NAME=generic, there are none.
_features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = _features.split(",")
PROCESSOR = binding.get_process_triple(), config.CPU_NAME or binding.get_host_cpu_name(), FEATURES


class Tile(NamedTuple):
    """A tile is a block of a product: `rows` × `vectors` registers of `lanes` floats each.

    The block, one row of weights and one input must fit the registers together. An AVX-512 tile on
    an AVX2 processor gives the right answer, but spills to memory and is slower than NumPy.
    """

    lanes: int
    rows: int
    vectors: int

    @property
    def width(self) -> int:
        return self.lanes * self.vectors


TILES = {
    "avx512": Tile(lanes=16, rows=8, vectors=2),  # 32 registers
    "avx2": Tile(lanes=8, rows=6, vectors=2),  # 16 registers
    "neon": Tile(lanes=4, rows=4, vectors=4),  # 32 registers
}
# With these two, mixed precision also has the matrix unit of `amx.py`.
TILES |= {"amx": TILES["avx512"], "amx-emulated": TILES["avx512"]}


def tile_name() -> str:
    """CHARRNN_TILE overrides the choice, which lets one machine test every tile."""
    best = "avx512" if "+avx512f" in FEATURES else "avx2" if "+avx" in FEATURES else "neon"
    if best == "avx512" and {"+amx-tile", "+amx-bf16"} <= set(FEATURES):
        best = "amx"
    name = os.environ.get("CHARRNN_TILE") or best
    if name == "amx" and best != "amx":
        raise UsageError("This processor has no AMX. Use CHARRNN_TILE=amx-emulated to test it.")
    if name not in TILES:
        raise UsageError(f"CHARRNN_TILE must be one of {', '.join(TILES)}, not {name!r}.")
    return name


TILE_NAME = tile_name()
TILE = TILES[TILE_NAME]
HAS_AMX, EMULATES_AMX = TILE_NAME.startswith("amx"), TILE_NAME == "amx-emulated"
HAS_BFLOAT16 = "+avx512bf16" in FEATURES and TILES["avx512"] == TILE
# On AMD's processors, which alone have SSE4a, bfloat16 doubles the rate of a product. On Intel's,
# it takes the matrix unit to gain.
IS_BFLOAT16_FASTER = HAS_BFLOAT16 and "+sse4a" in FEATURES
# A Zen 3 has no bfloat16, but multiplies 16-bit integers 1.5 times as fast as floats.
IS_INT16_FASTER = PROCESSOR[1] == "znver3" and TILE_NAME == "avx2"

"""A checkpoint, as the rest of the package sees it. It is the same whatever format it came in."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from charrnn.checkpoint.bag import Bag
from charrnn.checkpoint.calibration import Calibration
from charrnn.checkpoint.log import RunLog
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.parameters import Parameters
from charrnn.files.reading import Reader
from charrnn.files.whole_files import END_OF_FILE
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError


class Checkpoint(NamedTuple):
    network: Parameters | None  # its best weights so far. With --classify-only, there is none.
    tokenizer: Tokenizer
    log: RunLog | None = None  # An imported model has none.
    state: dict[str, Array] | None = None  # what resuming needs; empty if it was left unread
    calibration: Calibration | None = None  # A run adds it when it ends.
    path: Path | None = None  # the file that it came from or goes to, if any
    bag: Bag | None = None  # A model with labels has one, unless it is imported or old.

    def require_network(self) -> Parameters:
        if self.network is None:
            raise UsageError(
                f"{self.path or 'This model'} was trained with --classify-only, so it has no "
                "network, and can only classify. For anything else, train without that option."
            )
        return self.network

    @property
    def weights(self) -> Parameters:
        """So every job that uses the network refuses a model that has none."""
        return self.require_network()

    @property
    def config(self) -> ModelConfig:
        return self.weights.config

    @property
    def is_of_table(self) -> bool:
        """Whether its examples were the cells of a table."""
        return bool(self.log and (self.log.recipe.column or self.log.recipe.field))

    def reader_to_measure(self, reader: Reader) -> Reader:
        """--label-by-folder reads files whole, unless this model learned from pieces of such."""
        recipe = self.log.recipe if self.log else None
        cuts_files = recipe and (recipe.label_by_folder or recipe.label_by_file)
        if not reader.label_by_folder or reader.is_table or reader.record_separator:
            return reader
        if cuts_files and not self.is_of_table:
            return reader
        return replace(reader, record_separator=END_OF_FILE)

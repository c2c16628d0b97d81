"""A prefix, and the rules for where a text that continues it ends."""

import copy
import dataclasses
import functools
from typing import Self

from charrnn.files.decoding import clean
from charrnn.files.text_options import RECORD_MARK
from charrnn.predict import passages
from charrnn.predict.predictor import Predictor, PrefixState
from charrnn.settings.arguments import Texts, several
from charrnn.settings.options import LENGTHS
from charrnn.system.errors import UsageError


class Prompt:
    """What a model is asked to continue: a prefix, a label, and where the new text must end.

    `prefix` has been through the model's text options. The rest is as the user gave it.
    """

    def __init__(
        self,
        predictor: Predictor,
        prefix: str,
        length: int | None,
        stop: Texts = (),
        label: str | None = None,
        is_passage: bool = False,
    ) -> None:
        tokenizer, options = predictor.tokenizer, predictor.options
        stops = [clean(text, "--stop") for text in several(stop)]
        if not all(stops):
            raise UsageError("--stop needs some text to stop at.")
        as_typed = dataclasses.replace(options, lower=False)
        if options.letters_only and stops != list(map(as_typed.apply, stops)):
            raise UsageError("This model writes only letters and spaces. Give --stop only those.")

        self.predictor, self.vocabulary = predictor, tokenizer.vocabulary
        self.boundary = boundary = options.boundary
        self.is_passage = is_passage  # Then it starts and ends as `passages.py` says.
        usual_length = passages.LONGEST if is_passage else LENGTHS[options.mode]
        self.length = usual_length if length is None else length
        self.stops = tuple(dict.fromkeys([*map(options.apply, stops), *(boundary or "")]))
        self.longest_stop = max(map(len, self.stops), default=1)
        self.prefix = prefix.replace(RECORD_MARK, options.between_records)  # as a sample shows it
        # A prefix may hold whole examples. Only the one that a sample finishes is its own.
        self.own_prefix = prefix.rpartition(boundary)[2] if boundary else prefix
        self.label_names: list[str | None] = [*tokenizer.labels] or [None]
        self.label = tokenizer.label_id(label)  # its id
        # The multiply-adds that take as long as writing one character does.
        config = predictor.saved.config
        self.cost = config.count() + config.search_work + 100 * config.vocab_size + 100_000

    @functools.cached_property
    def start(self) -> PrefixState:
        """The state after the prefix. That is read at first use, once the predictor has started."""
        text = self.own_prefix or (passages.opening(self.predictor) if self.is_passage else "")
        return self.predictor.read(text, self.label, self.length + self.longest_stop)

    def under(self, label: str) -> Self:
        """A copy with this label. Make it before the prefix has been read."""
        prompt = copy.copy(self)
        prompt.label = self.predictor.tokenizer.label_id(label)
        return prompt

    def passage_end(self, text: str, before: int) -> int | None:
        """Where the passage ends, if it does in `text`, which has `before` characters ahead."""
        if not self.is_passage:
            return None
        return passages.passage_end(text, before, self.vocabulary.characters)

    def first_stop(self, text: str) -> int | None:
        """The place of the stop that is completed first."""
        found = [
            (text.find(stop) + len(stop), text.find(stop)) for stop in self.stops if stop in text
        ]
        return min(found)[1] if found else None

    def ends_at(self, stop: str, text: str) -> bool:
        """Whether `stop` would end `text`. Another stop may be completed first, or with it."""
        whole = text + stop
        return self.first_stop(whole) == len(text) and self.first_stop(whole[:-1]) is None

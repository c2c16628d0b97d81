"""A regular expression as an automaton over a model's characters.

`ab*` first becomes a graph: an edge that reads a, then a loop that reads b, and a free edge from
the loop to the end. A state of the automaton is the set of nodes that a text can reach. Here there
are three: before the a, in the loop, and DEAD.

Python's `re` parses the expression and decides what each class and anchor means, so a text is
accepted exactly when `re.fullmatch` accepts it. Libraries for automata do not promise that:
interegular reads \\w as ASCII, refuses ^, and has no limit on its work.
"""

import functools
import importlib
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from charrnn.jobs.write.steering.automaton import DEAD, MAX_WORK, START, Automaton
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError

_parser, _compiler = (importlib.import_module(f"re.{name}") for name in ("_parser", "_compiler"))

MAX_STATES = 20_000
UNSUPPORTED = {
    "ASSERT": "a lookahead or lookbehind",
    "ASSERT_NOT": "a lookahead or lookbehind. To keep a text out, use --avoid",
    "FAILURE": "a lookahead or lookbehind",
    "GROUPREF": "a backreference",
    "GROUPREF_EXISTS": "a conditional group",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive quantifier",
}
NEIGHBOURS = ("\n", "a", "é", " ")  # One of each kind of character that an anchor can tell apart.

Test = re.Pattern[str]  # for one character, or for one anchor
State = tuple[frozenset[int], str]  # a set of nodes, and the kind of the last character


class Pattern:
    """A graph whose edges read one character, test an anchor, or are free (Thompson, 1968)."""

    def __init__(self, expression: str) -> None:
        self.literals = dict[str, None]()  # the characters that it names one by one
        self._tests = dict[str, Test]()
        self._reads = dict[int, tuple[Test, int]]()
        self._anchors = dict[int, Test]()
        self._free: list[Sequence[int]] = [()]  # Node 0 is the end.
        self._work = 0
        try:
            with warnings.catch_warnings(action="error", category=FutureWarning):
                parsed = _parser.parse(expression)
            self._start = self._sequence(parsed, parsed.state.flags, 0)
        except (re.error, ValueError) as error:
            raise UsageError(f"--match is not a valid regular expression: {error}.") from None
        except FutureWarning:
            raise UsageError(
                "--match does not support [[:alpha:]], or [[, --, &&, ~~ and || in a class. "
                r"List the characters, as in [a-z], and put \ before those signs."
            ) from None
        except (RecursionError, OverflowError):
            raise _too_large() from None

    def automaton(self, prefix: str, characters: Sequence[str | None]) -> Automaton:
        """`characters` has one for each symbol, or None for a symbol that cannot be written."""
        # 1. Symbols that pass the same tests are of one kind, and one example stands for them all.
        tests = {test for test, _ in self._reads.values()}
        self._spend(len(tests) * len(characters) // 4)
        kinds = [
            char and (self._kind(char), *(bool(test.match(char)) for test in tests))
            for char in characters
        ]
        examples = dict(zip(kinds, characters, strict=True))
        numbers = {kind: number for number, kind in enumerate(examples)}

        # 2. Read the prefix. It may be long, so no move is worked out twice.
        dead, state = (frozenset[int](), ""), (frozenset([self._start]), "")
        move = functools.cache(lambda state, char: next(self._moves(state, char)))
        for char in prefix:
            state = move(state, char)

        # 3. Find every state that can follow, by the subset construction.
        states, numbered, moves = [dead, state], {dead: DEAD, state: START}, []
        for state in states:  # This list grows.
            row = list(self._moves(state, examples.values()))
            for target in row:
                if numbered.setdefault(target, len(states)) == len(states):
                    states.append(target)
            moves.append([numbered[target] for target in row])
            if len(states) > MAX_STATES:
                raise _too_large()

        # 4. A state accepts if it reaches node 0 at the end of the text.
        accepting = [at for at, state in enumerate(states) if 0 in self._reached(*state, "")]
        classes = np.array([numbers[kind] for kind in kinds])
        return Automaton(np.array(moves, np.int32), classes, _distances(moves, accepting))

    def _moves(self, state: State, characters: Iterable[str | None]) -> Iterator[State]:
        """The state that each of these characters leads to."""
        edges = dict[str, list[tuple[Test, int]]]()
        for char in characters:
            kind = self._kind(char or " ")
            if kind not in edges:
                reached = self._reached(*state, kind)
                edges[kind] = [self._reads[node] for node in reached if node in self._reads]
            self._spend(1 + len(edges[kind]))
            nodes = frozenset(target for test, target in edges[kind] if char and test.match(char))
            if char == "\n" and self._anchors and self._may_end_with_line_break(state):
                nodes |= {0}  # The end reads nothing more, so this holds only if the text stops.
            yield nodes, kind if nodes else ""

    def _may_end_with_line_break(self, state: State) -> bool:
        """$ also matches just before a line break that is the text's last character."""
        edges = (self._reads[at] for at in self._reached(*state, "\n", 1) if at in self._reads)
        nodes = frozenset(target for test, target in edges if test.match("\n"))
        return 0 in self._reached(nodes, "\n", "")

    def _reached(self, nodes: frozenset[int], last: str, following: str, left: int = 2) -> set[int]:
        """The nodes that these lead to by free edges and anchors, between two characters.

        `last` and `following` are their kinds. Either is "" at an end of the text. `left` is 1
        if `following` is the last character.
        """
        reached, waiting = set(nodes), list(nodes)
        while waiting:
            node = waiting.pop()
            anchor = self._anchors.get(node)
            if not anchor or anchor.match(last + following * left, len(last)):
                new = [target for target in self._free[node] if target not in reached]
                waiting += new
                reached.update(new)
        self._spend(len(reached))
        return reached

    def _kind(self, character: str) -> str:
        if not self._anchors:
            return " "
        tests = character == "\n", re.match(r"(?a)\w", character), re.match(r"\w", character), True
        return next(kind for kind, holds in zip(NEIGHBOURS, tests, strict=True) if holds)

    def _sequence(self, items: Any, flags: int, end: int) -> int:
        """Each of these methods adds nodes that lead to `end`, and returns the first."""
        self._spend(10)
        for operation, argument in reversed(items):
            end = self._item(operation, argument, flags, end)
        return end

    def _item(self, operation: Any, argument: Any, flags: int, end: int) -> int:
        match operation.name, argument:
            case "BRANCH", (_, choices):
                return self._node([self._sequence(choice, flags, end) for choice in choices])
            case "SUBPATTERN", (_, added, removed, items):
                flags = flags & ~(re.ASCII | re.UNICODE) if added & (re.A | re.U) else flags
                return self._sequence(items, (flags | added) & ~removed, end)
            case "MAX_REPEAT" | "MIN_REPEAT", (least, most, items):
                return self._repeat(items, least, most, flags, end)
            case "AT", _:
                node = self._node([end])
                self._anchors[node] = self._test(operation, argument, flags)
                return node
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN" | "CATEGORY", _:
                if operation.name == "LITERAL" and not flags & re.IGNORECASE:
                    self.literals[chr(argument)] = None
                node = self._node(())
                self._reads[node] = self._test(operation, argument, flags), end
                return node
        raise UsageError(f"--match does not support {UNSUPPORTED.get(operation.name, operation)}.")

    def _repeat(self, items: Any, least: int, most: int, flags: int, end: int) -> int:
        if most == _parser.MAXREPEAT:
            start = self._node(())
            self._free[start] = [self._sequence(items, flags, start), end]
        else:
            start = end
            for _ in range(most - least):
                start = self._node([self._sequence(items, flags, start), end])
        for _ in range(least):
            start = self._sequence(items, flags, start)
        return start

    def _node(self, free: Sequence[int]) -> int:
        self._spend(10)
        self._free.append(free)
        return len(self._free) - 1

    def _test(self, operation: Any, argument: Any, flags: int) -> Test:
        key = repr((operation, argument, int(flags)))
        if key not in self._tests:
            self._spend(200)
            state = _parser.State()
            state.flags = flags
            self._tests[key] = _compiler.compile(_parser.SubPattern(state, [(operation, argument)]))
        return self._tests[key]

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise _too_large()


def _too_large() -> UsageError:
    return UsageError(
        "--match is too large to turn into an automaton. Use fewer choices, or smaller counts in "
        "{}, above all after a .*"
    )


def _distances(moves: list[list[int]], accepting: list[int]) -> Array:
    """Each state's distance from an accepting one, by a breadth-first search backwards."""
    sources = [list[int]() for _ in moves]
    for state, row in enumerate(moves):
        for target in set(row):
            sources[target].append(state)
    distances, waiting = np.full(len(moves), np.inf), list(accepting)
    distances[accepting] = 0
    for state in waiting:
        new = [source for source in sources[state] if distances[source] == np.inf]
        distances[new] = distances[state] + 1
        waiting += new
    return distances

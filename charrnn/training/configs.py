"""Settings in YAML: a user's `--config`, and the presets that ship with the package."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from charrnn.errors import UsageError
from charrnn.text.reading import Reader, label, total_bytes
from charrnn.training import values
from charrnn.training.recipe import Settings, flag, overridden, read_settings

MAX_CONFIG = 100_000  # characters
DESTINATIONS = {"out": values.name, "force": values.switch, "resume": values.name}
PRESETS = Path(__file__).with_name("presets")


def preset_path(name: str) -> str:
    presets = {path.stem: str(path) for path in sorted(PRESETS.glob("*.yaml"))}
    if name not in presets:
        raise UsageError(f"--preset must be one of {', '.join(presets)}, not {name!r}.")
    return presets[name]


class Layered(NamedTuple):
    settings: Settings
    destination: dict[str, Any]  # A config may say where a run goes as well as what it is.
    configs: list[str]  # the files that were read


def layered(preset: str | None, config: str | None, flags: Mapping[str, object]) -> Layered:
    """The preset, then the config, then the flags, each overriding the one before."""
    configs = [] if preset is None else [preset_path(preset)]
    configs += [] if config is None else [config]
    settings: Settings = {}
    destination = {}
    for source, texts in [*((path, read_config(path)) for path in configs), ("", flags)]:
        for key in DESTINATIONS.keys() & texts.keys():
            try:
                destination[key] = DESTINATIONS[key](str(texts[key]))
            except ValueError as error:
                raise UsageError(f"{flag(key)} must be {error}, not {texts[key]!r}.") from None
        rest = {key: text for key, text in texts.items() if key not in DESTINATIONS}
        settings = overridden(settings, read_settings(rest, source))
    return Layered(settings, destination, configs)


def read_config(path: str) -> dict[str, str]:
    """Each key, spelled as a Recipe's field, with the text of its value."""
    total_bytes([path])
    text = ""
    for chunk in Reader().chunks(path):
        text += chunk
        if len(text) > MAX_CONFIG:
            raise UsageError(f"{label(path)} is over {MAX_CONFIG:,} characters: it is no config.")
    return parse_config(text, label(path))


def parse_config(text: str, source: str) -> dict[str, str]:
    # Composing stops short of making objects: no tag runs, no alias expands, and each value stays
    # the text that was typed, to be read as a flag is. (YAML itself takes 1e-3 for a string.)
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise UsageError(
            f"{source} is not valid YAML{where}. Write one setting a line, as in `hidden: 256`."
        ) from error
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise UsageError(f"{source} must hold one setting a line, as in `hidden: 256`.")
    texts: dict[str, str] = {}
    for key, value in root.value:
        where = f"In {source}, line {key.start_mark.line + 1}"
        if not (isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode)):
            raise UsageError(f"{where} must be a name and one value, as in `hidden: 256`.")
        name = key.value.removeprefix("--").replace("-", "_")
        if name in texts:
            raise UsageError(f"{where} sets {key.value} a second time. Keep one.")
        texts[name] = value.value
    return texts


def dump_config(settings: Settings) -> str:
    spelled = {key.replace("_", "-"): value for key, value in settings.items()}
    return yaml.safe_dump(spelled, sort_keys=False)

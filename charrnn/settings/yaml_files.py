"""Settings in YAML: a user's `--config`, and the presets that ship with the package."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from charrnn.files.reading import Reader
from charrnn.files.sources import shown_name
from charrnn.settings.best import BEST
from charrnn.settings.options import read_option, read_settings
from charrnn.settings.recipe import Settings, layered
from charrnn.system.errors import UsageError, require_package

MAX_CONFIG = 100_000  # characters
PRESETS = Path(__file__).with_name("presets")
DESTINATIONS = ("out", "force", "resume")  # A config may say where a run goes, too.


def read_asked(
    preset: str | None = None, config: str | None = None, **options: Any
) -> tuple[Settings, list[str]]:
    """Returns what the user asked for, and the YAML files that were read for it.

    The preset comes first, then the config, then the options. Each overrides the one before.
    A null in YAML puts a setting back to its default.
    """
    configs = [] if config is None else [config]
    settings: Settings = {}
    preset = None if preset is None else read_option("preset", preset)
    if preset == BEST:
        settings["preset"] = BEST  # It has no file, since it depends on the text.
    elif preset is not None:
        configs.insert(0, str(PRESETS / f"{preset}.yaml"))
    layers: list[tuple[str, Mapping[str, object]]] = [(path, read_config(path)) for path in configs]
    layers.append(("", {key: value for key, value in options.items() if value is not None}))
    for source, values in layers:
        kept = {key: value for key, value in settings.items() if key not in values}
        settings = layered(kept, read_settings(values, source, DESTINATIONS))
    return settings, configs


def read_config(path: str) -> dict[str, Any]:
    """Maps each key, spelled as a Recipe's field, to the text of its value, or None for null."""
    text = Reader().start(path, MAX_CONFIG + 1)
    if len(text) > MAX_CONFIG:
        raise UsageError(f"{shown_name(path)} is over the {MAX_CONFIG:,} characters of a config.")
    return parse_config(text, shown_name(path))


def parse_config(text: str, source: str) -> dict[str, Any]:
    require_package("yaml", "A preset or a config")
    import yaml  # It is slow to import, and most runs have no config.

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
    texts: dict[str, Any] = {}
    for key, value in root.value:
        where = f"In {source}, line {key.start_mark.line + 1}"
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(node, yaml.ScalarNode) for node in (key, *items)):
            raise UsageError(f"{where} must be a name and one value, as in `hidden: 256`.")
        name = key.value.removeprefix("--").replace("-", "_")
        if name in texts:
            raise UsageError(f"{where} sets {key.value} a second time. Keep one.")
        if isinstance(value, yaml.SequenceNode):
            texts[name] = [item.value for item in items]
        else:
            is_null = value.style is None and value.value in ("null", "Null", "NULL", "~")
            texts[name] = None if is_null else value.value
    return texts


def dump_config(settings: Settings) -> str:
    import yaml

    spelled = {key.replace("_", "-"): value for key, value in settings.items()}
    return yaml.safe_dump(spelled, sort_keys=False)

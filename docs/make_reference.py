"""Writes docs/commands.md from the program's own --help. A test fails if the two differ."""

from collections.abc import Iterator
from pathlib import Path

import typer.main

from charrnn.cli.app import make_app

PAGE = Path(__file__).with_name("commands.md")
OPENING = """# Commands

Made from `--help-all` by `python docs/make_reference.py`. [Running](running.md#scripts) has the
JSON keys, exit statuses and other conventions that the commands share.
"""


def with_children(context: typer.Context) -> Iterator[typer.Context]:
    context.command.shows_all = True
    yield context
    for name, command in getattr(context.command, "commands", {}).items():
        yield from with_children(command.context_class(command, parent=context, info_name=name))


def reference() -> str:
    root = typer.main.get_command(make_app())
    top = root.context_class(root, info_name="charrnn", terminal_width=100, **root.context_settings)
    return OPENING + "".join(
        f"\n## {context.command_path}\n\n```\n{context.get_help()}\n```\n"
        for context in with_children(top)
    )


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

"""The command line: the only code that prints, or imports Typer and Rich."""

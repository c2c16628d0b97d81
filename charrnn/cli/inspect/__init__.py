"""charrnn inspect"""

import typer

from charrnn.cli.inspect import gates, memory, training

app = typer.Typer(help="Look inside a model.", rich_markup_mode=None)
app.command("gates")(gates.gates)
app.command("memory")(memory.memory)
app.command("training")(training.training)

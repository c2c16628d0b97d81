"""charrnn inspect training"""

from typing import Any

import numpy as np

from charrnn.cli import terminal
from charrnn.cli.inspect.subjects import Html, Plot
from charrnn.cli.options import Force, Json, ModelPath, require_model
from charrnn.cli.views import pages, pictures, text_chart
from charrnn.cli.views.chart import Chart, Line
from charrnn.cli.views.saving import saving
from charrnn.errors import CheckpointError
from charrnn.training.record import Record


def training(
    model: ModelPath = None,
    plot: Plot = None,
    html: Html = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Show a run's losses, rate and gradient norm."""
    kind = "" if plot is None else pictures.picture_format(plot)
    path, saved = require_model(model)
    record = None if saved.training is None else Record.from_json(saved.training, path)
    if not record or not record.history.stretches:
        raise CheckpointError(f"{path} holds no history, since it was not trained here.")
    curves = record.history.curves() | {"clip": record.recipe.clip or None}
    charts = _charts(curves)
    with saving([plot, html], force, [str(path)]) as save:
        save(plot, lambda: pictures.charts_picture(charts, kind))
        save(html, lambda: pages.page(f"Training of {path}", *map(pages.figure, charts)))
    terminal.write(terminal.to_json(curves) if as_json else "\n".join(map(text_chart.draw, charts)))


def _charts(curves: dict[str, Any]) -> list[Chart]:
    steps, clip = curves["step"], curves["clip"]
    losses = [Line("training", steps, curves["train_loss"], 0)]
    if curves["val_step"]:
        losses.insert(0, Line("validation", curves["val_step"], curves["val_loss"], 1))
    # The first few steps start far above the rest, and would squash them.
    top = max([*curves["train_loss"][len(steps) // 30 :], *curves["val_loss"]])
    norms = [Line("mean", steps, curves["gradient_norm"], 0)]
    if curves["gradient_norm"] != curves["gradient_norm_max"]:
        norms.append(Line("largest", steps, curves["gradient_norm_max"], 4))
    if clip:
        share = np.average(curves["clipped_fraction"], weights=np.diff([0, *steps]))
        name = f"clip threshold, passed in {share:.1%} of steps"
        norms.append(Line(name, [steps[0], steps[-1]], [clip, clip], 6, dashed=True))
    return [
        Chart("Loss, in nats a character", "step", losses, top=top),
        Chart("Learning rate", "step", [Line("rate", steps, curves["rate"], 2)]),
        Chart("Gradient norm, before clipping", "step", norms, log=True),
    ]

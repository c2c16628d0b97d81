"""charrnn inspect training"""

from typing import Any

import numpy as np

from charrnn.api.model import Model
from charrnn.checkpoint.description import shared_name
from charrnn.checkpoint.log import RunLog
from charrnn.cli.display import pictures, terminal, text_chart
from charrnn.cli.flags import outputs, with_flags
from charrnn.cli.models import open_checkpoint
from charrnn.files import spreadsheets
from charrnn.system.errors import CheckpointError
from charrnn.web import pages
from charrnn.web.chart import Chart, Line, loss_chart

COLUMNS = ("train_loss", "rate", "gradient_norm", "gradient_norm_max", "clipped_fraction")


@with_flags("csv", "plot", "html", "force")
def command(*, model: str | None = None, json: bool = False, **options: Any) -> None:
    """Show a run's losses, rate and gradient norm."""
    files = outputs(
        options,
        csv=lambda curves: spreadsheets.as_csv(_rows(curves, saved.log)),
        plot=lambda curves, kind: pictures.charts_picture(_charts(curves), kind),
        html=lambda curves: pages.page(
            f"Training of {shared_name(saved)}", *map(pages.figure, _charts(curves))
        ),
    )
    saved = open_checkpoint(model)
    curves = Model(saved).history
    if not curves or not curves["step"]:
        raise CheckpointError(f"{saved.path} holds no history, since it was not trained here.")
    with files.claimed([saved.path]) as save:
        save(curves)
    charts = map(text_chart.draw, _charts(curves))
    terminal.write(terminal.to_json(curves) if json else "\n".join(charts))


def _rows(curves: dict[str, Any], log: RunLog | None) -> list[dict[str, Any]]:
    points = {key: dict(zip(curves["step"], curves[key], strict=True)) for key in COLUMNS}
    points["val_loss"] = dict(zip(curves["val_step"], curves["val_loss"], strict=True))
    seconds = [one.seconds or None for one in log.history.intervals] if log else []
    points["seconds"] = dict(zip(curves["step"], seconds, strict=True))
    steps = sorted({*curves["step"], *curves["val_step"]})
    return [{"step": step} | {key: points[key].get(step) for key in points} for step in steps]


def _charts(curves: dict[str, Any]) -> list[Chart]:
    steps, clip = curves["step"], curves["clip"]
    norms = [Line("mean", steps, curves["gradient_norm"], 0)]
    if curves["gradient_norm"] != curves["gradient_norm_max"]:
        norms.append(Line("largest", steps, curves["gradient_norm_max"], 4))
    if clip:
        clipped = np.average(curves["clipped_fraction"], weights=np.diff([0, *steps]))
        name = f"clip threshold, passed in {clipped:.1%} of steps"
        norms.append(Line(name, [steps[0], steps[-1]], [clip, clip], 6, dashed=True))
    return [
        loss_chart(curves),
        Chart("Learning rate", "step", [Line("rate", steps, curves["rate"], 2)]),
        Chart("Gradient norm, before clipping", "step", norms, log=True),
    ]

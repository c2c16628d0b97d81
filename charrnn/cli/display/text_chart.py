"""A chart drawn in characters. Lines differ in shape, so it reads without colour."""

import numpy as np

from charrnn.cli.display import terminal
from charrnn.web.chart import Chart

WIDTH, HEIGHT = 64, 12
MARKS = tuple(zip("●▲■◆★▼x", "○△□◇☆▽+", strict=True))  # for a solid line, and a dashed one


def draw(chart: Chart) -> str:
    ticks, (left, right) = chart.y_ticks(), chart.x_range()
    spacing = max(1, round(HEIGHT / (len(ticks) - 1)))
    height, (low, _), (high, _) = spacing * (len(ticks) - 1), ticks[0], ticks[-1]
    grid = [[" "] * (WIDTH + 1) for _ in range(height + 1)]
    legend: list[str] = []
    for line in reversed(chart.lines):
        solid, hollow = MARKS[line.colour % len(MARKS)]
        mark = hollow if line.dashed else solid
        legend.insert(0, f"  {mark} {terminal.escaped(line.name, one_line=True)}")
        columns = (np.asarray(line.x) - left) / (right - left) * WIDTH
        wanted = np.arange(round(columns[0]), round(columns[-1]) + 1, 2 if line.dashed else 1)
        rows = (np.interp(wanted, columns, chart.heights(line.y)) - low) / (high - low) * height
        for column, row in zip(wanted, rows.round(), strict=True):
            if 0 <= row <= height:
                grid[int(row)][column] = mark
    margin = max(len(label) for _, label in ticks)
    picture = []
    for row in range(height, -1, -1):
        edge = "│" if row % spacing else f"{ticks[row // spacing][1]} ┤"
        picture.append(edge.rjust(margin + 2) + "".join(grid[row]).rstrip())
    first, last = f"{left:,.0f}", f"{right:,.0f}"
    axis = first + chart.x_label.center(WIDTH + 1 - len(first) - len(last)) + last
    below = [" " * margin + " └" + "─" * (WIDTH + 1), " " * (margin + 2) + axis]
    return "\n".join([chart.title, *picture, *below, *legend]) + "\n"

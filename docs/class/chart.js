// Draws loss curves in an SVG element, at its size on the screen, so that labels stay readable.
const LEFT = 34, RIGHT = 20, TOP = 10, BOTTOM = 24;

// Returns round numbers, from the last that is at most `least` to the first that reaches `most`.
function ticks(least, most) {
  const fifth = (most - least) / 5, power = 10 ** Math.floor(Math.log10(fifth));
  const stride = power * [1, 2, 5, 10, 20].find(times => times * power >= fifth);
  const first = Math.floor(least / stride), count = Math.ceil(most / stride) - first + 1;
  return Array.from({ length: count }, (_, n) => +((first + n) * stride).toFixed(3));
}

// A curve has a `name` for CSS, and `points`, which are pairs of a step and a loss. If it has a
// `best` point, its `mark` is drawn there.
export function drawChart(svg, curves, steps) {
  function add(tag, attributes, text = "") {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
  }
  const { width, height } = svg.getBoundingClientRect();
  const losses = curves.flatMap(({ points }) => points.map(([, loss]) => loss)).sort((a, b) => a - b);
  const least = losses[0] ?? 0;
  // A run that blows up leaves by the top, so that it does not flatten the other curves.
  const levels = ticks(least, Math.max(least * 1.001 + 0.2, Math.min(losses.at(-1) ?? 4, least + 8)));
  const x = step => LEFT + (step / steps) * (width - LEFT - RIGHT);
  const y = loss => TOP + ((levels.at(-1) - loss) / (levels.at(-1) - levels[0])) * (height - TOP - BOTTOM);

  svg.replaceChildren();
  for (const loss of levels) {
    add("line", { x1: x(0), x2: x(steps), y1: y(loss), y2: y(loss) });
    add("text", { x: LEFT - 6, y: y(loss) + 4, "text-anchor": "end" }, loss);
  }
  for (const step of ticks(0, steps).filter(step => step <= steps)) {
    add("text", { x: x(step), y: height - 6, "text-anchor": "middle" }, step || "step 0");
  }
  for (const { name, points, mark, best } of curves) {
    const places = points.map(([step, loss]) => [x(step), Math.max(-1e4, y(loss))]);
    add("polyline", { class: name, points: places.join(" ") });
    if (best) add("text", { class: `${name} mark`, x: x(best[0]), y: y(best[1]) }, mark);
  }
}

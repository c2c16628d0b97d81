// Draws loss curves in an SVG element, at its size on the screen, so that labels stay readable.
const LEFT = 28, RIGHT = 20, TOP = 10, BOTTOM = 24;

// Returns round numbers from 0 up to the first that reaches `most`.
function ticks(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const stride = [1, 2, 5, 10].map(times => times * power).find(size => size >= most / 5);
  return Array.from({ length: Math.ceil(most / stride) + 1 }, (_, n) => +(n * stride).toFixed(3));
}

// `curves` maps each CSS class to its points, which are pairs of a step and a loss.
export function drawChart(svg, curves, steps) {
  function add(tag, attributes, text = "") {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
  }
  const { width, height } = svg.getBoundingClientRect();
  const losses = Object.values(curves).flat().map(([, loss]) => loss);
  const levels = ticks(losses.length ? Math.max(1, ...losses) : 4);
  const x = step => LEFT + (step / steps) * (width - LEFT - RIGHT);
  const y = loss => TOP + (1 - loss / levels.at(-1)) * (height - TOP - BOTTOM);

  svg.replaceChildren();
  for (const loss of levels) {
    add("line", { x1: x(0), x2: x(steps), y1: y(loss), y2: y(loss) });
    add("text", { x: LEFT - 6, y: y(loss) + 4, "text-anchor": "end" }, loss);
  }
  for (const step of ticks(steps).filter(step => step <= steps)) {
    add("text", { x: x(step), y: height - 6, "text-anchor": "middle" }, step);
  }
  for (const [name, points] of Object.entries(curves)) {
    add("polyline", { class: name, points: points.map(([s, loss]) => [x(s), y(loss)]).join(" ") });
  }
}

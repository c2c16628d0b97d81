// The gate view: a text, and every gate and unit at one of its characters. Users' text reaches the
// page only as textContent, never as markup.

const byId = id => document.getElementById(id);
const hundredth = x => (Math.round(100 * x) / 100).toFixed(2);  // toFixed alone gives -0.00
const percent = p => `${(100 * p).toFixed(1)}%`;

function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

const SIGNS = { " ": "␣", "\n": "↵", "\t": "⇥", "\r": "∎" };
const NAMES = { " ": "space", "\n": "newline", "\t": "tab" };
const ABBREVIATIONS = { "\xa0": "NBSP", "\xad": "SHY", "\u200b": "ZWSP", "\u200c": "ZWNJ", "\u200d": "ZWJ" };  // Unicode's own
const codeOf = char => `U+${char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
const isInvisible = char => /[\p{C}\p{Z}]/u.test(char) && char !== " ";

/** For a line of text in which each character must keep a place of its own. */
function signOf(char) {
  if (/\p{M}/u.test(char)) return `◌${char}`;
  return isInvisible(char) ? SIGNS[char] ?? `‹${ABBREVIATIONS[char] ?? codeOf(char)}›` : char;
}

function nameOf(char, boundary) {
  if (char === boundary || char === "\r") return "∎ end";
  if (NAMES[char]) return `${SIGNS[char]} ${NAMES[char]}`;
  return ABBREVIATIONS[char] ? `${codeOf(char)} ${ABBREVIATIONS[char]}` : isInvisible(char) ? codeOf(char) : signOf(char);
}

/** A long name, such as card_not_working, may go on to the next line after any of its words. */
function setName(element, name) {
  element.replaceChildren(...name.split(/(?<=[_/.])/).flatMap(word => [word, document.createElement("wbr")]));
}

/** Fills a table from [name, probability] pairs. */
function drawBars(table, pairs) {
  table.replaceChildren();
  for (const [name, probability] of pairs) {
    const row = add(table, "tr");
    setName(add(row, "td"), name);
    add(row, "td", percent(probability));
    add(add(row, "td"), "span").style.width = `${100 * probability}%`;
  }
}

function colourOf(value, strength = 1) {
  const opacity = strength * Math.min(1, Math.abs(value));
  return `rgb(${value < 0 ? "230 105 10" : "20 130 205"} / ${opacity})`;
}

/**
 * slabs: [{ layer, name }]. Returns show(steps, at), where each step is
 * { char, surprise, next: [[char, probability]], values: an array of `hidden` numbers for each slab }.
 */
function gateView({ slabs, hidden, boundary, mostSurprise, unit = null }) {
  const columns = Math.ceil(Math.sqrt(hidden)), side = Math.ceil(320 / columns);
  let steps = [], spans = [], here = 0, isUnbounded = [];
  let chosen = unit === null ? null : { slab: slabs.length - 1, unit };

  function choose(slab, unit) {
    chosen = slab === null ? null : { slab, unit: Math.max(0, Math.min(hidden - 1, unit)) };
    shade();
    moveTo(here);
  }

  function shade() {
    const values = steps.map(step => chosen ? step.values[chosen.slab][chosen.unit] : -step.surprise);
    const top = chosen ? values.reduce((most, x) => Math.max(most, Math.abs(x)), 1) : mostSurprise;
    spans.forEach((span, t) => { span.style.background = colourOf(values[t] / top, 0.7); });
    const { layer, name } = slabs[chosen?.slab ?? 0];
    byId("shading").textContent = chosen ? `layer ${layer}, ${name}, unit ${chosen.unit}` : "surprise";
    byId("key").style.background = `linear-gradient(to right, ${(chosen ? [-1, 0, 1] : [0, -1]).map(x => colourOf(x, 0.7))})`;
    [byId("lowest").textContent, byId("highest").textContent] = chosen ? [-top, top].map(hundredth) : ["expected", `${top} nats`];
    byId("reset").hidden = !chosen;
  }

  let row;
  const grids = slabs.map(({ layer, name }, slab) => {
    if (layer !== slabs[slab - 1]?.layer) {
      add(byId("layers"), "h3", `Layer ${layer}`);
      row = Object.assign(add(byId("layers"), "div"), { className: "slabs" });
    }
    const figure = add(row, "figure"), canvas = add(figure, "canvas");
    Object.assign(canvas, { width: side * columns, height: side * Math.ceil(hidden / columns), tabIndex: 0 });
    canvas.setAttribute("aria-label", `units of layer ${layer}, ${name}`);
    const unitAt = ({ offsetX, offsetY }) => {
      const [x, y] = [offsetX, offsetY].map(at => Math.floor(Math.max(0, at) / canvas.clientWidth * columns));
      return y * columns + Math.min(x, columns - 1);
    };
    canvas.onmousemove = event => {
      const unit = unitAt(event);
      canvas.title = unit < hidden ? `unit ${unit}: ${hundredth(steps[here].values[slab][unit])}` : "no unit";
    };
    canvas.onclick = event => {
      if (unitAt(event) < hidden) choose(slab, unitAt(event));
      byId("text").focus({ preventScroll: true });  // So the arrow keys go on through the text.
    };
    canvas.onfocus = () => {  // In a tall window the text stays at the top, and must not cover it.
      const covered = byId("reader").getBoundingClientRect().bottom + 8 - canvas.getBoundingClientRect().top;
      if (covered > 0 && canvas.matches(":focus-visible")) scrollBy(0, -covered);
    };
    canvas.onkeydown = event => {
      const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Enter: 0 }[event.key];
      if (move === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      choose(slab, chosen?.slab === slab ? chosen.unit + move : 0);
    };
    return { pen: canvas.getContext("2d"), caption: add(figure, "figcaption") };
  });

  function drawGrid({ pen, caption }, slab) {
    const values = steps[here].values[slab];
    const square = unit => [side * (unit % columns), side * Math.floor(unit / columns), side, side];
    pen.clearRect(0, 0, pen.canvas.width, pen.canvas.height);
    values.forEach((value, unit) => {
      pen.fillStyle = colourOf(isUnbounded[slab] ? value / (1 + Math.abs(value)) : value);
      pen.fillRect(...square(unit));
    });
    Object.assign(pen, { strokeStyle: "#888", lineWidth: 2 });
    for (let spare = hidden; spare % columns; spare++) {  // The last row's places with no unit are crossed out.
      const [x, y] = square(spare);
      pen.stroke(new Path2D(`M${x} ${y}l${side} ${side}m0 ${-side}l${-side} ${side}`));
    }
    if (chosen?.slab === slab) {
      Object.assign(pen, { strokeStyle: getComputedStyle(caption).color, lineWidth: 4 });
      pen.strokeRect(...square(chosen.unit));
    }
    caption.textContent = `${slabs[slab].name}\nmean ${hundredth(values.reduce((a, b) => a + b) / hidden)}`;
  }

  function moveTo(t) {
    if (!steps.length) return;
    spans[here]?.classList.remove("here");
    here = Math.max(0, Math.min(steps.length - 1, t));
    spans[here].classList.add("here");
    byId("text").scrollTop = spans[here].offsetTop - byId("text").clientHeight / 2;
    const { char, surprise, next, values } = steps[here];
    byId("status").textContent = `Character ${here + 1} of ${steps.length}: ${nameOf(char, boundary)}`
      + ` came with a surprise of ${hundredth(surprise)} nats.`
      + (chosen ? ` Unit ${chosen.unit} is ${hundredth(values[chosen.slab][chosen.unit])}.` : "");
    grids.forEach(drawGrid);
    drawBars(byId("next"), next.map(([char, p]) => [nameOf(char, boundary), p]));
  }

  document.addEventListener("keydown", event => {
    if (event.key === "Escape" && chosen) choose(null);
    const ends = event.target === byId("text") ? { Home: 0, End: Infinity } : {};  // Elsewhere, they scroll.
    const t = { ArrowLeft: here - 1, ArrowRight: here + 1, ...ends }[event.key];
    const hasOwnKeys = event.target.matches?.("input, textarea, select, canvas");
    if (t === undefined || hasOwnKeys || event.altKey || event.metaKey || !steps.length) return;
    event.preventDefault();
    moveTo(t);
  });
  byId("back").onclick = () => moveTo(here - 1);
  byId("on").onclick = () => moveTo(here + 1);
  byId("reset").onclick = () => { choose(null); byId("text").focus(); };

  return function show(newSteps, at) {
    steps = newSteps;
    byId("gates").hidden = !steps.length;
    byId("text").replaceChildren();
    spans = steps.map(({ char }, t) => {
      const span = add(byId("text"), "span", signOf(char) + ("\n\r".includes(char) ? "\n" : ""));
      span.onclick = () => moveTo(t);
      return span;
    });
    isUnbounded = slabs.map((_, slab) => steps.some(step => step.values[slab].some(x => Math.abs(x) > 1)));
    shade();
    moveTo(at);
  };
}

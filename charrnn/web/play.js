// The page of `charrnn play`. The model's module and the gate view stand before it in one script.

const IS_LIST = MODEL.mode === "lines";
const COUNT = { text: 1, lines: 20, records: 3 }[MODEL.mode];  // samples at a time
const PACE = MODEL.mode === "records" ? 400 : 150;  // characters a second, so that one can watch
const MOST_INSPECTED = Math.min(1000, Math.ceil(5e6 / (HIDDEN * VIEW.slabs.length)));  // characters
const MOST_READ = 1000;  // characters at the end of a prompt of running text
const SLICE = 8;  // milliseconds of work, before the browser has its turn
const [promptBox, written] = [byId("prompt"), byId("written")];
const chosenLabel = () => byId("label").value === "" ? null : labels[byId("label").value];
const typedText = () => BOUNDARY ? promptBox.value : [...promptBox.value].slice(-MOST_READ).join("");
const setEnabled = (id, isOn) => byId(id).setAttribute("aria-disabled", !isOn);  // It keeps its focus.
const running = new Map();

/** Runs a generator in slices, in place of the last job of its kind. It may yield a time to wait. */
async function run(kind, job) {
  running.set(kind, job);
  try {
    for (let until = performance.now() + SLICE; running.get(kind) === job;) {
      const { done, value } = job.next();
      if (done) break;
      if (value > 0 || performance.now() > until) {
        await new Promise(resume => setTimeout(resume, value > 0 ? value : 0));
        until = performance.now() + SLICE;
      }
    }
  } catch (error) {
    byId("warning").textContent = error.message;
    if (kind === "writing") stopWriting();
  }
}

const showGates = gateView({ ...VIEW, hidden: HIDDEN, boundary: BOUNDARY });

/** `text` has been through asPrefix. With no label given, it is read under its likeliest. */
function* inspecting(text, label) {
  const last = text.split(BOUNDARY).filter(Boolean).at(-1) ?? "";
  label ??= labels.length && last ? (yield* classifying(last))[0]?.label : labels[0];
  const [id] = labelIds(label), chars = [...text], steps = [];
  let reading = new Reading(id).read(MODEL.opening);
  for (const [t, char] of chars.entries()) {
    const surprise = reading.surprise(char);
    if (char === BOUNDARY || (t === 0 && !BOUNDARY)) reading = new Reading(id);
    reading.read(char);
    if (t >= chars.length - MOST_INSPECTED) {
      const likeliest = Array.from(reading.probabilities(), (p, n) => [SYMBOLS[n + 1], p]).filter(([, p]) => p >= 0.0005);
      const values = VIEW.slabs.map(({ layer, slab }) => reading.now[layer - 1][slab].slice());
      steps.push({ char, surprise, values, next: likeliest.sort((a, b) => b[1] - a[1]).slice(0, 8) });
    }
    yield;
  }
  const cut = chars.length > steps.length ? `These are the last ${steps.length} characters. ` : "";
  byId("shown").textContent = !text ? "Type or write something, to see how the model reads it."
    : cut + (label === undefined ? "" : `Read under the label ${label}.`);
  showGates(steps, steps.length - 1);
}

function* suggesting(text) {
  const unknown = [...new Set(asPrefix(text))].filter(char => !IDS.has(char));
  byId("warning").textContent = unknown.length
    ? `The model has never seen ${unknown.slice(0, 10).map(char => nameOf(char)).join(", ")}, and reads that as unknown.`
    : text === promptBox.value ? "" : `The model reads only the last ${MOST_READ} characters here.`;
  const likeliest = (yield* predicting(text, chosenLabel())).slice(0, 8), choices = byId("choices");
  const hadFocus = choices.contains(document.activeElement);
  choices.replaceChildren();
  for (const { char, probability, end } of likeliest) {
    const button = add(choices, "button");
    add(button, "b", end ? "∎" : SIGNS[char] ?? signOf(char));
    add(button, "small", percent(probability));
    button.title = nameOf(char, BOUNDARY);
    button.setAttribute("aria-label", `${button.title}, ${percent(probability)}`);
    button.style.setProperty("--share", `${100 * probability}%`);
    button.onclick = event => {
      if (event.pointerType === "mouse") promptBox.focus();
      extendPrompt(asShown(char));
    };
  }
  if (hadFocus) choices.firstChild.focus();
  if (labels.length) {
    const classes = yield* classifying(asPrefix(text).split(BOUNDARY).filter(Boolean).at(-1) ?? "");
    byId("unclassified").hidden = classes.length > 0;
    drawBars(byId("classes"), classes.slice(0, 5).map(({ label, probability }) => [label, probability]));
  }
}

let current = null;  // { prefix, text, label, box } of the sample to inspect and to keep

function select(sample) {
  current = sample;
  for (const box of written.querySelectorAll("button")) box.setAttribute("aria-pressed", box === sample.box);
  run("inspecting", inspecting(sample.prefix + sample.text, sample.label));
}

function* writing(typed) {
  const prefix = BOUNDARY ? asPrefix(typed).split(BOUNDARY).at(-1) : asPrefix(typed);
  const weighed = yield* readUnderEach(prefix, chosenLabel());  // So samples agree with the suggestions.
  let due = performance.now();
  for (let n = 0; n < COUNT; n++) {
    const label = labels[weighed[draw(weighed.map(({ share }) => share), Math.random)].reading.label] ?? null;
    const box = add(written, BOUNDARY ? "button" : "div"), sample = { prefix, label, text: "", box };
    add(box, "span", prefix).className = "given";
    const own = add(box, "span");
    if (BOUNDARY) Object.assign(box, { title: label ?? "", onclick: () => select(sample) });
    if (n === 0) current = sample;
    for (const char of sampling({ prefix, label, temperature: byId("temperature").valueAsNumber })) {
      if (char) own.textContent = sample.text += char;
      const wait = char ? (due += 1000 / PACE) - performance.now() : 0;
      if (wait > 15 || wait < -15) written.scrollTop = written.scrollHeight;
      if (wait < -15) due = performance.now();
      yield wait > 15 ? wait : 0;
    }
    if (!box.textContent) box.remove();
  }
  written.scrollTop = written.scrollHeight;
  stopWriting();
}

function startWriting() {
  written.replaceChildren();
  written.setAttribute("aria-busy", true);
  byId("write").textContent = BOUNDARY ? "Draw again" : "Try again";
  written.scrollIntoView({ block: "nearest" });
  current = null;
  for (const id of ["stop", "keep"]) setEnabled(id, true);
  run("writing", writing(typedText()));
}

function stopWriting() {
  if (!running.delete("writing")) return;
  written.setAttribute("aria-busy", false);
  setEnabled("stop", false);
  if (current) select(current);
}

function onPrompt() {
  stopWriting();
  byId("write").textContent = BOUNDARY ? `Draw ${COUNT}` : "Write";
  setEnabled("keep", false);
  run("suggesting", suggesting(typedText()));
  run("inspecting", inspecting(asPrefix(typedText()), chosenLabel()));
}

function extendPrompt(text) {
  promptBox.value += text;
  promptBox.scrollTop = promptBox.scrollHeight;
  onPrompt();
}

promptBox.oninput = byId("label").onchange = onPrompt;
byId("write").onclick = startWriting;
byId("stop").onclick = stopWriting;
byId("keep").onclick = () => {
  stopWriting();
  if (current && byId("keep").getAttribute("aria-disabled") === "false") extendPrompt(current.text);
};
byId("temperature").value = MODEL.temperature;
byId("temperature").oninput = () => { byId("degrees").value = byId("temperature").valueAsNumber.toFixed(2); };
document.addEventListener("keydown", event => {
  const isPlainEnough = IS_LIST && event.target === promptBox && !event.shiftKey;
  if (event.isComposing) return;
  if (/^\S$/u.test(event.key) && byId("choices").contains(event.target)) promptBox.focus();
  if (event.key === "Escape") stopWriting();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey || isPlainEnough)) {
    event.preventDefault();
    startWriting();
  }
});

const byName = [...labels.entries()].sort((a, b) => a[1].localeCompare(b[1]));
for (const [id, label] of byName) add(byId("label"), "option", label).value = id;
byId("labelling").hidden = byId("classifying").hidden = !labels.length;
byId("keys").textContent = `${IS_LIST ? "Enter" : "Ctrl+Enter"} ${BOUNDARY ? "draws" : "writes"}, and Esc stops.`
  + (BOUNDARY ? " Choose a sample to look inside it." : "") + " A higher temperature takes more chances.";
if (BOUNDARY) byId("invitation").textContent = "Type the start of an example, or leave it empty";
if (BOUNDARY) written.className = "list";
if (IS_LIST) promptBox.rows = 1;
byId("temperature").oninput();
onPrompt();

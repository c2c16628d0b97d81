// The page of `charrnn play`. The model's module and the gate view stand before it in one script.

const IS_LIST = MODEL.mode === "lines";
const COUNT = { text: 1, lines: 20, records: 3 }[MODEL.mode];  // samples at a time
const PACE = MODEL.mode === "records" ? 400 : 150;  // characters a second, so that one can watch
const MOST_INSPECTED = Math.min(1000, Math.ceil(5e6 / (HIDDEN * VIEW.slabs.length)));  // characters
const MOST_READ = MODEL.mode === "records" ? 3000 : 1000;  // characters at the end of a prompt
const SLICE = 8;  // milliseconds of work, before the browser has its turn
const [promptBox, written] = [byId("prompt"), byId("written")];
const chosenLabel = () => byId("label").value === "" ? null : labels[byId("label").value];
const typedText = () => [...promptBox.value.slice(-2 * MOST_READ)].slice(-MOST_READ).join("");
const setEnabled = (id, isOn) => byId(id).setAttribute("aria-disabled", !isOn);  // It keeps its focus.
const setBusy = (isBusy, ...ids) => ids.forEach(id => byId(id).setAttribute("aria-busy", isBusy));
const RIGHT_TO_LEFT = /^\P{L}*[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;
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
  setBusy(true, "gates");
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
  setBusy(false, "gates");
}

function* suggesting(text) {
  setBusy(true, "choices", "classes");
  const unknown = [...new Set(asPrefix(text))].filter(char => !IDS.has(char));
  byId("warning").textContent = (text === promptBox.value ? "" : `The model reads only the last ${MOST_READ} characters here. `)
    + (unknown.length ? `The model has never seen ${unknown.slice(0, 10).map(char => nameOf(char)).join(", ")}, and reads that as unknown.` : "");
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
  setBusy(false, "choices");
  if (labels.length) {
    const classes = yield* classifying(asPrefix(text).split(BOUNDARY).filter(Boolean).at(-1) ?? "");
    byId("unclassified").hidden = classes.length > 0;
    drawBars(byId("classes"), classes.slice(0, 5).map(({ label, probability }) => [label, probability]));
  }
  setBusy(false, "classes");
}

let current = null;  // { prefix, text, label, box } of the sample to inspect and to keep
let asked = null;  // { prompt, label } that the samples were written for

function select(sample) {
  current = sample;
  for (const box of written.querySelectorAll("button")) box.setAttribute("aria-pressed", box === sample.box);
  run("inspecting", inspecting(sample.prefix + sample.text, sample.label));
}

function* writing(typed) {
  const prefix = BOUNDARY ? asPrefix(typed).split(BOUNDARY).at(-1) : asPrefix(typed);
  let due = performance.now(), followed = 0, weighed = null;
  for (let n = 0; n < COUNT; n++) {
    const options = samplingOptions({ prefix, label: chosenLabel(), temperature: byId("temperature").valueAsNumber });
    const reading = yield* drawReading(options, weighed ??= yield* readPrompt(options)), label = labels[reading.label] ?? null;
    const box = add(written, BOUNDARY ? "button" : "div"), sample = { prefix, label, text: "", box };
    add(box, "span", prefix).className = "given";
    const own = add(box, "span");
    if (BOUNDARY) Object.assign(box, { title: label ?? "", onclick: () => select(sample) });
    if (n === 0) current = sample;
    box.classList.add("unfinished");
    for (const char of sampling(reading, options)) {
      if (char) {
        const isAtEnd = written.scrollTop >= followed - 2;  // Whoever scrolls up stays there.
        own.textContent = sample.text += char;
        box.dir = RIGHT_TO_LEFT.test(sample.text) ? "rtl" : "ltr";  // The model's script, not the prompt's.
        if (isAtEnd) [written.scrollTop, followed] = [written.scrollHeight, written.scrollHeight - written.clientHeight];
      }
      const wait = char ? (due += 1000 / PACE) - performance.now() : 0;
      if (wait < -15) due = performance.now();
      yield wait > 15 ? wait : 0;
    }
    box.classList.remove("unfinished");
    if (!box.textContent) box.remove();
    const { top, bottom } = box.getBoundingClientRect();  // A list grows, and the window follows it.
    if (IS_LIST && bottom > innerHeight && top < innerHeight + 50) written.scrollIntoView({ block: "end" });
  }
  stopWriting();
}

function startWriting() {
  written.replaceChildren();
  setBusy(true, "written");
  [current, asked] = [null, { prompt: promptBox.value, label: chosenLabel() }];
  showControls();
  written.scrollIntoView({ block: "nearest" });
  for (const id of ["stop", "copy"]) setEnabled(id, true);
  run("writing", writing(typedText()));
}

function stopWriting() {
  if (!running.delete("writing")) return;
  setBusy(false, "written");
  setEnabled("stop", false);
  if (IS_LIST) written.querySelector(".unfinished")?.remove();  // Half a name is no name.
  if (current?.box.isConnected) select(current); else current = null;
}

/** What was written belongs to the prompt and the label of that time, which may come back. */
function showControls() {
  const isUpToDate = asked?.prompt === promptBox.value && asked.label === chosenLabel();
  const [first, again] = BOUNDARY ? [`Draw ${COUNT}`, "Draw again"] : ["Write", "Try again"];
  byId("write").textContent = isUpToDate ? again : first;
  written.classList.toggle("old", Boolean(asked) && !isUpToDate);
  setEnabled("keep", isUpToDate);
}

function onPrompt() {
  stopWriting();
  showControls();
  if (IS_LIST) promptBox.rows = promptBox.value.split("\n", 4).length;
  run("suggesting", suggesting(typedText()));
  run("inspecting", inspecting(asPrefix(typedText()), chosenLabel()));
}

/** In a box that has the focus, it goes in as if typed, so that Ctrl+Z undoes it. */
function extendPrompt(text) {
  promptBox.setSelectionRange(promptBox.value.length, promptBox.value.length);
  if (document.activeElement !== promptBox || !document.execCommand("insertText", false, text)) promptBox.value += text;
  onPrompt();
  promptBox.scrollTop = promptBox.scrollHeight;
}

async function copy() {
  stopWriting();
  const text = [...written.children].map(box => box.textContent).join(IS_LIST ? "\n" : asShown("\r"));
  if (!text) return;
  try {
    await navigator.clipboard.writeText(text);
    byId("copy").textContent = "Copied";
    setTimeout(() => { byId("copy").textContent = "Copy"; }, 1500);
  } catch {  // A page from plain HTTP has no clipboard. So it offers the text in a box.
    Object.assign(byId("plain"), { hidden: false, value: text }).focus();
    byId("plain").select();
  }
}

promptBox.oninput = byId("label").onchange = onPrompt;
byId("write").onclick = startWriting;
byId("stop").onclick = stopWriting;
byId("copy").onclick = copy;
byId("plain").onblur = () => { byId("plain").hidden = true; };
byId("keep").onclick = event => {
  stopWriting();
  if (!current || byId("keep").getAttribute("aria-disabled") === "true") return;
  if (event.pointerType !== "touch") promptBox.focus();  // On a phone, that would open the keyboard.
  extendPrompt(current.text);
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
if (BOUNDARY) written.classList.add("list");
written.classList.add(MODEL.mode);
byId("temperature").oninput();
onPrompt();

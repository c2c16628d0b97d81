// The page of `charrnn play`. The model's module and the page's other parts stand before it in one script.

const IS_LIST = MODEL.mode === "lines";
const COUNT = { text: 1, lines: 20, records: 3 }[MODEL.mode];  // samples at a time
const PACE = MODEL.mode === "records" ? 400 : 150;  // characters a second, so that one can watch
const MOST_ECHOED = IS_LIST ? 60 : 1000;  // characters of the prompt that show before a sample
const PAUSE = 200;  // milliseconds without a key, before the gates are drawn
const RIGHT_TO_LEFT = /^\P{L}*[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;
const [promptBox, written] = [byId("prompt"), byId("written")];
const chosenLabel = () => byId("label").value === "" ? null : labels[byId("label").value];
const lastExample = typed => BOUNDARY ? asPrefix(typed).split(BOUNDARY).at(-1) : asPrefix(typed);
const setEnabled = (id, isOn) => byId(id).setAttribute("aria-disabled", !isOn);  // It keeps its focus.
const showGates = gateView({ ...VIEW, hidden: HIDDEN, boundary: BOUNDARY });

let asked = null;  // { prompt, label, prefix, part } that the samples were written for. The model read `part`.
let samples = [];  // { text, label, box }
let current = null;  // the sample to inspect and to keep
const isUpToDate = () => asked?.prompt === promptBox.value && asked.label === chosenLabel();

/** With no label given, the text is read under its likeliest. */
function* inspecting(text, label) {
  setBusy(true, "gates");
  yield PAUSE;
  label ??= labels.length ? (yield* classifying(text))[0]?.label ?? labels[0] : null;
  const all = yield* stepsOf(text, labelIds(label)[0]);
  const steps = all.filter(({ reading }) => reading).map(({ char, surprise, reading }) => ({
    char, surprise,
    values: VIEW.slabs.map(({ layer, slab }) => reading.now[layer - 1][slab]),
    get next() {
      const likely = Array.from(reading.probabilities(), (p, n) => [SYMBOLS[n + 1], p]).filter(([, p]) => p >= 0.0005);
      return likely.sort((a, b) => b[1] - a[1]).slice(0, 8);
    },
  }));
  const cut = all.length > steps.length ? `These are the last ${steps.length} characters. ` : "";
  setName(byId("shown"), !text ? "Type or write something, to see how the model reads it."
    : cut + (label === null ? "" : `Read under the label ${label}.`));
  showGates(steps, steps.length - 1);
  setBusy(false, "gates");
}

function* suggesting(prefix, part) {
  setBusy(true, "choices");
  const unknown = [...new Set(part)].filter(char => !IDS.has(char));
  byId("warning").textContent = (part === prefix ? "" : `The model reads only the last ${[...part].length} characters here. `)
    + (unknown.length ? `The model has never seen ${unknown.slice(0, 10).map(char => nameOf(char)).join(", ")}, and reads that as unknown.` : "");
  const likeliest = (yield* predicting(part, chosenLabel(), reread)).slice(0, 8), choices = byId("choices");
  const hadFocus = choices.contains(document.activeElement);
  choices.replaceChildren();
  for (const { char, probability, end } of likeliest) {
    const button = add(choices, "button"), sign = end ? "∎" : SIGNS[char] ?? signOf(char);
    add(button, "b", sign).classList.toggle("long", sign.length > 3);
    add(button, "small", percent(probability));
    button.title = nameOf(char, BOUNDARY);
    button.setAttribute("aria-label", `${button.title}, ${percent(probability)}`);
    button.style.setProperty("--share", `${100 * probability}%`);
    button.onclick = event => {
      if (choices.getAttribute("aria-busy") === "true") return;  // It was suggested for another text.
      if (event.pointerType === "mouse") promptBox.focus();
      extendPrompt(asShown(char));
    };
  }
  if (hadFocus) choices.firstChild.focus();
  setBusy(false, "choices");
  if (isUpToDate() && samples.length) select(current ?? samples[0]);
  else run("inspecting", inspecting(part, chosenLabel()));
}

function select(sample) {
  current = sample;
  if (BOUNDARY) for (const { box } of samples) box.setAttribute("aria-pressed", box === sample.box);
  run("inspecting", inspecting(asked.part + sample.text, sample.label));
}

function addSample(label) {
  const box = add(written, BOUNDARY ? "button" : "div"), sample = { label, text: "", box };
  const echo = [...asked.part].slice(-MOST_ECHOED).join("");
  add(box, "span", echo === asked.prefix ? echo : `…${echo}`).className = "given";
  add(box, "span");
  if (BOUNDARY) Object.assign(box, { title: label ?? "", onclick: () => select(sample) });
  samples.push(sample);
  return sample;
}

function extendSample(sample, text) {
  const isAtEnd = written.scrollTop + written.clientHeight >= written.scrollHeight - 4;  // Whoever scrolls up stays there.
  const isFirst = !sample.text;
  sample.box.lastChild.textContent = sample.text += text;
  sample.box.dir = RIGHT_TO_LEFT.test(sample.text) ? "rtl" : "ltr";  // The model's script, not the prompt's.
  if (isAtEnd || isFirst) written.scrollTop = written.scrollHeight;
}

function* writing() {
  const given = { label: asked.label, temperature: byId("temperature").valueAsNumber };
  const options = { ...samplingOptions(given), start: asked.part, own: asked.part };
  const weighed = yield* readPrompt(options, reread);
  let due = performance.now();
  while (samples.length < COUNT) {
    const reading = yield* drawReading(options, weighed), sample = addSample(labels[reading.label] ?? null);
    sample.box.classList.add("unfinished");
    for (const char of sampling(reading, options)) {
      if (char) extendSample(sample, char);
      const wait = char ? (due += 1000 / PACE) - performance.now() : 0;
      if (wait < -15) due = performance.now();
      yield wait > 15 ? wait : 0;
    }
    sample.box.classList.remove("unfinished");
  }
  stopWriting();
}

function clearSamples() {
  const prefix = lastExample(promptBox.value);
  asked = { prompt: promptBox.value, label: chosenLabel(), prefix, part: partToRead(prefix) };
  [samples, current] = [[], null];
  written.replaceChildren();
}

function startWriting() {
  clearSamples();
  setBusy(true, "written");
  setEnabled("stop", true);
  showControls();
  if (written.getBoundingClientRect().top > innerHeight - 50) written.scrollIntoView({ block: "nearest" });
  run("writing", writing(), stopWriting);
}

function stopWriting() {
  if (!running.delete("writing")) return;
  setBusy(false, "written");
  setEnabled("stop", false);
  if (IS_LIST && written.querySelector(".unfinished")) samples.pop().box.remove();  // Half a name is no name.
  if (samples.length) select(samples.includes(current) ? current : samples[0]); else asked = null;
  showControls();
  store();
}

/** What was written belongs to the prompt and the label of that time, which may come back. */
function showControls() {
  const [first, again] = BOUNDARY ? [`Draw ${COUNT}`, "Draw again"] : ["Write", "Try again"];
  byId("write").textContent = isUpToDate() ? again : first;
  written.classList.toggle("old", Boolean(asked) && !isUpToDate());
  setEnabled("keep", isUpToDate());
  setEnabled("copy", Boolean(asked));
}

function store() {
  const own = isUpToDate() ? samples.map(({ text, label }) => ({ text, label })) : [];
  storeWork({ prompt: promptBox.value, label: byId("label").value, temperature: byId("temperature").value, samples: own });
}

function restore({ prompt = "", label = "", temperature = MODEL.temperature, samples: stored = [] }) {
  [promptBox.value, byId("label").value, byId("temperature").value] = [prompt, label, temperature];
  promptBox.scrollTop = promptBox.scrollHeight;
  if (stored.length) clearSamples();
  for (const { text, label } of stored) extendSample(addSample(label), text);
}

function onPrompt() {
  stopWriting();
  showControls();
  store();
  if (IS_LIST) promptBox.rows = promptBox.value.split("\n", 4).length;
  const prefix = lastExample(promptBox.value);
  running.delete("inspecting");
  setBusy(true, "gates");
  if (labels.length) run("labelling", labelling(promptBox.value));
  run("suggesting", suggesting(prefix, partToRead(prefix)));
}

/** A model of letters reads "it has." as "it has ". What it writes next needs that space before it. */
function following(typed, text) {
  return lastExample(typed).endsWith(" ") && !isSpace(typed.at(-1)) && /^\S/.test(text) ? ` ${text}` : text;
}

/** In a box that has the focus, it goes in as if typed, so that Ctrl+Z undoes it. */
function extendPrompt(text) {
  text = following(promptBox.value, text);
  promptBox.setSelectionRange(promptBox.value.length, promptBox.value.length);
  if (document.activeElement !== promptBox || !document.execCommand("insertText", false, text)) promptBox.value += text;
  onPrompt();
  promptBox.scrollTop = promptBox.scrollHeight;
}

async function copy() {
  stopWriting();
  if (!asked) return;
  const whole = ({ text }) => BOUNDARY ? asked.prefix + text : asked.prompt + following(asked.prompt, text);
  const text = samples.map(whole).join(IS_LIST ? "\n" : asShown("\r"));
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
  if (!isUpToDate()) return;
  if (event.pointerType !== "touch") promptBox.focus();  // On a phone, that would open the keyboard.
  extendPrompt((current ?? samples[0]).text);
};
byId("temperature").oninput = () => { byId("degrees").value = byId("temperature").valueAsNumber.toFixed(2); };
byId("temperature").onchange = store;
addEventListener("pagehide", stopWriting);  // That stores what is written so far.
document.addEventListener("keydown", event => {
  const isPlainEnough = IS_LIST && event.target === promptBox && !event.shiftKey;
  // The key belongs to an input method. Safari has ended the composition by now, and says so only by 229.
  if (event.isComposing || event.keyCode === 229) return;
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
  + (BOUNDARY ? " Choose a sample to look inside it." : "");
byId("about").textContent = VIEW.about;
if (BOUNDARY) byId("invitation").textContent = "Start an example, or just draw";
if (BOUNDARY) written.classList.add("list");
written.classList.add(MODEL.mode);
Object.assign(promptBox, { readOnly: false, placeholder: BOUNDARY ? "" : "Type a few words, then press Write" });
restore(storedWork());
byId("temperature").oninput();
onPrompt();

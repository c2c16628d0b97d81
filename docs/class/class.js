// The page. It sends one request at a time to worker.js, and shows the replies.
import { Box } from "./box.js";
import { allow, counted, onPress, one, show } from "./dom.js";
import { experimentFor, nameOfCell, nextSeed, runsOf, showExperiments } from "./experiments.js";
import { FILE_NAME, addRecords, readFile, saveFile } from "./file.js";
import { bare, lastStep, newRunId, versionId } from "./records.js";
import * as store from "./store.js";

const FIELDS = ["hidden", "steps", "prefix", "temperature"];
const MAX_POINTS = 200; // on a curve of the training loss
const MAX_NUMBERED = 500; // lines

// If this fails, the worker fails too, and reports it. The student's own work is still shown.
const setup = await fetch("setup.json").then(reply => reply.json()).catch(() => ({ cells: {} }));
const worker = new Worker("worker.js", { type: "module" });

let request = null; // what Python is working on. Its `action` is "check", "train" or "write".
let permit = null; // worker.js explains it
let training = null; // the `experiment` and the `run`, during a request to train
let isReady = false, hasCrashed = false;
const withModel = new Set(); // the ids of the runs whose weights the worker has

const textBox = new Box("text", setup.text ? { stories: setup.text } : {}, refresh);
const cellBox = new Box("cell", setup.cells, () => {
  forgetCheck();
  refresh();
});

// Showing

const nameOfText = text => text === setup.text ? "stories"
  : `“${[...text.trimStart().slice(0, 40).replace(/\s+/g, " ")].slice(0, 16).join("")}…”`;

function nameOfVersion(cell) {
  const names = bare(cell).match(/^\w+(?==)/gm)?.filter(name => !["keep", "candidate"].includes(name));
  return nameOfCell(cell, setup.cells) ?? names?.slice(0, 8).join(", ") ?? "no equations";
}

const shownRuns = () => store.all("experiment")
  .filter(({ isRemoved }) => !isRemoved)
  .map(({ id }) => runsOf(id).findLast(run => run.sample))
  .filter(Boolean);

function refresh() {
  const isIdle = !request && !hasCrashed;
  for (const id of ["check", "train", "write"]) allow(one(id), isIdle);
  allow(one("stop"), Boolean(training && permit));
  textBox.showList(nameOfText);
  cellBox.showList(nameOfVersion);
  show("count", counted(textBox.value.replace(/[\udc00-\udfff]/g, "").length, "character"));
  show("degrees", one("temperature").valueAsNumber.toFixed(1));
  show("storage-problem", store.hasRefused() ? "This browser’s storage is full or blocked, so " +
    "your latest work will go when you close this tab. Press “Save to a file”." : "");
  showExperiments({
    gru: setup.cells.gru ?? "",
    busy: training?.experiment.id,
    textOf: experiment => textBox.find(experiment.text)?.content,
    isIdle, nameOfText, train, edit, refresh,
  });
}

// A copy of the equations lies behind their box. It has the numbers, and marks one line.
function numberLines(wrong) {
  const lines = cellBox.value.split("\n");
  if (lines.length > MAX_NUMBERED) lines.push(lines.splice(MAX_NUMBERED).join("\n"));
  one("lines").replaceChildren();
  for (const line of lines) one("lines").appendChild(document.createElement("div")).append(line);
  one("lines").children[wrong - 1]?.classList.add("wrong");
  one("cell").setAttribute("aria-invalid", Boolean(wrong));
}

function goToLine(line) {
  const start = cellBox.value.split("\n", line - 1).reduce((total, text) => total + text.length + 1, 0);
  one("cell").focus();
  one("cell").setSelectionRange(start, start);
  one("lines").children[line - 1]?.scrollIntoView({ block: "nearest" });
}

function forgetCheck() {
  for (const id of ["check-status", "check-problem", "check-notes"]) show(id, "");
  one("report").hidden = true;
  numberLines();
}

function showWork() {
  const words = { check: "Checking…", train: "Training…" }[request.action];
  if (words) show(`${request.action}-status`, isReady ? words : "Waiting for Python to load…");
}

// Asking Python

const writing = () => ({
  prefix: one("prefix").value,
  temperature: one("temperature").valueAsNumber,
});

function ask(next) {
  request = next;
  permit = URL.createObjectURL(new Blob(["go on"]));
  show(`${request.action}-problem`, "");
  show(`${request.action}-notes`, "");
  showWork();
  worker.postMessage({ request, permit });
  refresh();
}

function stop() {
  URL.revokeObjectURL(permit);
  permit = null;
  refresh();
}

function train(experiment, text) {
  const { id, cell, hidden, steps } = experiment, seed = nextSeed(id);
  const run = {
    kind: "run", id: newRunId(), made: Date.now(), experiment: id, seed, parameters: 0,
    ending: "unfinished", training: [], validation: [], sample: "", source: "",
  };
  training = { experiment, run };
  show("step", "");
  ask({ action: "train", run: run.id, text, cell, hidden, steps, seed, writing: writing() });
}

// A run is stored from its first step on. So a Train that fails before that leaves nothing.
function storeRun(changes) {
  const { experiment, run } = training;
  Object.assign(run, changes);
  if (!run.training.length) return;
  if (!store.get(run.id)) {
    if (!textBox.find(experiment.text)) {
      store.put({ kind: "text", id: experiment.text, made: Date.now(), content: request.text });
    }
    store.put({ ...(store.get(experiment.id) ?? experiment), isRemoved: false });
    const isCompared = !one("pair").hidden && [one("first").value, one("second").value].includes(experiment.id);
    if (!isCompared) store.set({ first: experiment.id, second: null });
  }
  store.put({ ...run });
}

const replies = {
  ready() {
    isReady = true;
    show("python", "Python is ready. Your work stays in this browser, on this device.");
    if (request) showWork();
  },
  note({ words }) {
    const notes = one(`${request.action}-notes`);
    if (!notes.textContent.includes(words)) notes.append(`${words}\n`);
  },
  problem({ words, line, hasDiverged }) {
    if (request.action !== "write") show(`${request.action}-status`, "");
    if (training?.run.ending === "unfinished" && hasDiverged) storeRun({ ending: "diverged" });
    if (!line || request.cell !== cellBox.value) return show(`${request.action}-problem`, words);
    forgetCheck();
    show("check-problem", words);
    numberLines(line);
    if (training) show("train-status", "Nothing was trained. The equations had a mistake.");
    if (document.activeElement === one(request.action)) goToLine(line);
  },
  checked({ derivatives, errors }) {
    const failed = errors.filter(([, , isRight]) => !isRight).map(([name]) => name);
    const passed = `The gradients of all ${errors.length} parameters match finite differences.`;
    show("check-status", failed.length ? "" : passed);
    if (failed.length) {
      show("check-problem", `The check fails for ${failed.join(", ")}. A cell has no derivative ` +
        "where it divides by 0, takes the sqrt of 0 or less, or overflows.");
    }
    show("derivatives", derivatives.join("\n"));
    one("errors").replaceChildren();
    for (const [name, error, isRight] of errors) {
      const row = one("errors").insertRow();
      for (const words of [name, error, isRight ? "ok" : "fails"]) row.insertCell().append(words);
    }
    one("report").hidden = false;
  },
  loss({ step, parameters, training: loss, validation }) {
    const { run } = training;
    show("step", `step ${step} of ${request.steps}`);
    // The last point is the latest. It stays only if it is far enough from the one before.
    if (run.training.length > 1 && lastStep(run) - run.training.at(-2)[0] < request.steps / MAX_POINTS) {
      run.training.pop();
    }
    run.training.push([step, loss]);
    if (validation !== null) run.validation.push([step, validation]);
    storeRun({ parameters });
  },
  sample({ run, text, step }) {
    const when = step === null ? "From the trained model" : `After step ${step}`;
    const changes = { sample: text, source: `${when}, at temperature ${request.writing.temperature}:` };
    if (training) storeRun(changes);
    else if (store.get(run)) store.put({ ...store.get(run), ...changes });
  },
  trained() {
    const isFinished = lastStep(training.run) === request.steps;
    withModel.add(training.run.id);
    storeRun({ ending: isFinished ? "finished" : "stopped" });
    show("train-status", isFinished ? "Finished." : "Stopped.");
  },
  done() {
    request = training = null;
    stop();
  },
  crash({ words }) {
    if (hasCrashed) return; // The first failure is the cause of the others.
    hasCrashed = true;
    for (const id of ["python", "check-status", "train-status"]) show(id, "");
    for (const place of ["python", request?.action ?? "train"]) {
      show(`${place}-problem`, `${words} Reload the page to try again. Your work will still be here.`);
    }
    replies.done();
  },
};

worker.onmessage = ({ data }) => {
  const isStale = request?.action === "check" && request.cell !== cellBox.value;
  if (isStale && ["note", "problem", "checked"].includes(data.kind)) return forgetCheck();
  replies[data.kind](data);
  refresh();
};
worker.onerror = ({ message }) => replies.crash({
  words: message ? `Python could not start: ${message}.` : "The download of Python failed.",
});

// The controls

function setFields(values) {
  for (const id of FIELDS.filter(id => ["string", "number"].includes(typeof values[id]))) {
    one(id).value = values[id];
  }
  store.set(Object.fromEntries(FIELDS.map(id => [id, one(id).value])));
  refresh();
}

function edit({ cell, hidden, steps }, text) {
  if (text) textBox.replace(text);
  cellBox.replace(cell);
  setFields({ hidden, steps });
  one("cell").focus();
}

const buttons = {
  check() {
    forgetCheck();
    ask({ action: "check", cell: cellBox.value });
  },
  train() {
    if (!one("hidden").reportValidity() || !one("steps").reportValidity()) return;
    for (const box of [textBox, cellBox]) box.keep();
    const [cell, text] = [cellBox.value, versionId("text", textBox.value)];
    const [hidden, steps] = [one("hidden").valueAsNumber, one("steps").valueAsNumber];
    train({ ...experimentFor({ cell, text, hidden, steps }, setup.cells), cell }, textBox.value);
  },
  write() {
    const shown = shownRuns().map(({ id }) => id), runs = shown.filter(id => withModel.has(id));
    ask({ action: "write", runs, writing: writing() });
    if (!shown.length) replies.note({ words: "Press Train first." });
    if (runs.length < shown.length) {
      replies.note({ words: "Weights are not kept after a reload, or in a file. To get a new " +
        "sample from an earlier experiment, press its Train again." });
    }
  },
  stop,
  save() {
    saveFile({ text: textBox.value, cell: cellBox.value, hidden: one("hidden").value, steps: one("steps").value });
    show("file-problem", "");
    show("file-status", `Look for ${FILE_NAME} in your downloads.`);
  },
  open: () => one("file").click(),
  clear() {
    if (!confirm("Delete all your texts, equations and runs from this browser? " +
      "Only a saved file can bring them back.")) return;
    worker.terminate();
    store.clear();
    location.reload();
  },
};
for (const [id, press] of Object.entries(buttons)) onPress(one(id), press);

one("file").onchange = async () => {
  const [file] = one("file").files;
  if (!file) return;
  for (const id of ["file-status", "file-problem"]) show(id, "");
  const work = await readFile(file).catch(error =>
    show("file-problem", `${file.name} was not opened, and nothing has changed. ${error.message}`));
  one("file").value = ""; // The same file can then be chosen again.
  if (!work) return;
  const runs = addRecords(work.records);
  textBox.replace(work.text);
  cellBox.replace(work.cell);
  setFields({ hidden: work.hidden, steps: work.steps });
  show("file-status", `Opened ${file.name}, which added ${counted(runs, "run")}. ` +
    "What was in each box before is under its “Start from”.");
};
for (const id of FIELDS) one(id).oninput = () => setFields({});
one("first").onchange = one("second").onchange = () => {
  store.set({ first: one("first").value, second: one("second").value });
  refresh();
};
one("show-training").onchange = refresh;
store.onOtherTab(() => {
  for (const box of [textBox, cellBox]) box.save();
  refresh();
});

show("python", "Loading Python, which is about 19 MB. You can edit meanwhile.");
for (const id of ["save", "open", "clear"]) allow(one(id), true);
for (const box of [textBox, cellBox]) box.area.readOnly = false;
numberLines();
setFields(store.settings);
new ResizeObserver(refresh).observe(one("chart"));

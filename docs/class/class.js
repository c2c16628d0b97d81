// The page. It sends one request at a time to worker.js, and shows the replies.
import { drawChart } from "./chart.js";

const one = id => document.getElementById(id);
const show = (id, words) => (one(id).textContent = words);
const setup = await (await fetch("setup.json")).json();
const worker = new Worker("worker.js", { type: "module" });

let action = null; // "check", "train" or "write", while Python is working on it
let permit = null; // worker.js explains it
let isReady = false, hasModel = false, hasCrashed = false;
let curves = { training: [], validation: [] }, steps = one("steps").valueAsNumber;

// Buttons are never `disabled`, since that would take the keyboard's focus away from them.
const isOff = id => one(id).getAttribute("aria-disabled") === "true";
function updateButtons() {
  const isIdle = !action && !hasCrashed;
  const canStop = action === "train" && permit;
  const allowed = { check: isIdle, train: isIdle, write: isIdle && hasModel, stop: canStop };
  for (const [id, isOn] of Object.entries(allowed)) one(id).setAttribute("aria-disabled", !isOn);
}

function showWork() {
  const words = { check: "Checking…", train: "Training…" }[action];
  if (words) show(`${action}-status`, isReady ? words : "Waiting for Python to load…");
}

function ask(request) {
  action = request.action;
  permit = URL.createObjectURL(new Blob(["go on"]));
  show(`${action}-problem`, "");
  show(`${action}-notes`, "");
  showWork();
  worker.postMessage({ request, permit });
  updateButtons();
}

function stop() {
  URL.revokeObjectURL(permit);
  permit = null;
  updateButtons();
}

const redraw = () => drawChart(one("chart"), curves, steps);
const writing = () => ({
  prefix: one("prefix").value,
  temperature: one("temperature").valueAsNumber,
});

const replies = {
  ready() {
    isReady = true;
    show("python", "Python is ready. Your text stays on this device.");
    if (action) showWork();
  },
  note: ({ words }) => one(`${action}-notes`).append(`${words}\n`),
  problem({ words }) {
    show(`${action}-problem`, words);
    if (action !== "write") show(`${action}-status`, "");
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
  loss({ step, ...losses }) {
    show("step", `step ${step} of ${steps}`);
    for (const name of Object.keys(curves).filter(name => losses[name] !== null)) {
      curves[name].push([step, losses[name]]);
      show(name, losses[name].toFixed(2));
    }
    redraw();
  },
  sample({ text, step }) {
    show("sample", text);
    show("source", step === null ? "From the trained model:" : `After step ${step}:`);
  },
  trained({ parameters }) {
    hasModel = true;
    const size = `The model has ${parameters.toLocaleString("en")} parameters.`;
    show("train-status", `${permit ? "Finished" : "Stopped"}. ${size}`);
  },
  done() {
    action = null;
    stop();
  },
  crash({ words }) {
    hasCrashed = true;
    show("python", "");
    const place = action ? `${action}-problem` : "python-problem";
    show(place, `Python has stopped: ${words}\nCopy your text and equations, and reload the page.`);
    for (const id of ["check-status", "train-status"]) show(id, "");
    replies.done();
  },
};
worker.onmessage = ({ data }) => replies[data.kind](data);
worker.onerror = ({ message }) => replies.crash({ words: message ?? "A file is missing." });

const buttons = {
  check() {
    forgetCheck();
    ask({ action: "check", cell: one("cell").value });
  },
  train() {
    if (!one("hidden").reportValidity() || !one("steps").reportValidity()) return;
    [hasModel, steps] = [false, one("steps").valueAsNumber];
    curves = { training: [], validation: [] };
    for (const id of ["step", "training", "validation", "sample", "source"]) show(id, "");
    redraw();
    const [text, cell] = [one("text").value, one("cell").value];
    const hidden = one("hidden").valueAsNumber;
    ask({ action: "train", text, cell, hidden, steps, writing: writing() });
  },
  write: () => ask({ action: "write", writing: writing() }),
  stop,
};
for (const [id, press] of Object.entries(buttons)) one(id).onclick = () => isOff(id) || press();

function forgetCheck() {
  for (const id of ["check-status", "check-problem", "check-notes"]) show(id, "");
  one("report").hidden = true;
}
function chooseCell() {
  one("cell").value = setup.cells[one("cells").value];
  forgetCheck();
}
function countText() {
  show("count", `${[...one("text").value].length.toLocaleString("en")} characters`);
}
one("cell").oninput = forgetCheck;
one("cells").onchange = chooseCell;
one("text").oninput = countText;
one("temperature").oninput = () => show("degrees", one("temperature").valueAsNumber.toFixed(1));

show("python", "Loading Python, which is about 19 MB. You can edit meanwhile.");
for (const name of Object.keys(setup.cells)) one("cells").add(new Option(name));
one("text").value ||= setup.text;
if (!one("cell").value) chooseCell();
countText();
updateButtons();
new ResizeObserver(redraw).observe(one("chart"));

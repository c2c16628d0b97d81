// Makes experiments, and shows them: their curves, the verdict on two of them, and a card for each.
import { drawChart } from "./chart.js";
import { allow, counted, fillList, fillSelect, onPress, one, show, write } from "./dom.js";
import { bare, bestOf, experimentId, finishedOf, lastStep } from "./records.js";
import * as store from "./store.js";
import { bestLosses, differences, mean, verdict } from "./verdict.js";

const MARKS = ["●", "■", "▲", "◆", "▼", "★"]; // One goes with each colour in class.css.
const offChart = new Set();

export const runsOf = id => store.all("run").filter(run => run.experiment === id);
const change = (id, changes) => store.put({ ...store.get(id), ...changes });

// Returns the name of an example or an experiment that has these equations, if there is one.
export function nameOfCell(cell, examples) {
  const named = [...Object.entries(examples), ...store.all("experiment").map(e => [e.name, e.cell])];
  const equations = bare(cell);
  return named.find(([, other]) => bare(other) === equations)?.[0];
}

// Returns the experiment that has this cell, text, `hidden` and `steps`. A new one is not stored.
export function experimentFor(parts, examples) {
  const id = experimentId(parts), taken = store.all("experiment").map(({ name }) => name);
  const stem = nameOfCell(parts.cell, examples);
  let name = stem ?? "my cell";
  for (let number = 2; taken.includes(name); number++) {
    name = stem ? `${stem} (${number})` : `my cell ${number}`;
  }
  return store.get(id) ?? { kind: "experiment", id, made: Date.now(), name, isRemoved: false, ...parts };
}

export function nextSeed(id) {
  const used = finishedOf(runsOf(id)).map(run => run.seed);
  let seed = 1;
  while (used.includes(seed)) seed++;
  return seed;
}

// The student's choice, or else the newest experiment and the GRU, or the first fair rival.
function pairOf(experiments, gru) {
  const chosen = side => experiments.find(({ id }) => id === store.settings[side]);
  const first = chosen("first") ?? experiments.at(-1);
  const merit = other => 2 * !differences(first, other).length + (bare(other.cell) === bare(gru));
  const others = experiments.filter(other => other !== first).sort((a, b) => merit(b) - merit(a));
  return [first, chosen("second") ?? others[0]];
}

function showVerdict(experiments, gru, busy) {
  one("pair").hidden = experiments.length < 2;
  let words = ["", "Train the GRU. Then change its equations, and train again."];
  if (experiments.length > 1) {
    const [first, second] = pairOf(experiments, gru);
    const choices = experiments.map(({ id, mark, name }) => [id, `${mark} ${name}`]);
    fillSelect(one("first"), choices, first.id);
    fillSelect(one("second"), choices, second.id);
    const isWaiting = [first.id, second.id].includes(busy);
    words = isWaiting ? ["", "The result comes when this run ends."] : verdict(first, second);
  } else if (experiments.length && bare(experiments[0].cell) !== bare(gru)) {
    words[1] = "To compare it with the GRU, choose gru under “Start from”, and press Train.";
  } else if (experiments.length) {
    words[1] = "Now change the equations, and press Train. To remove the GRU’s reset gate, " +
      "delete the line of r, and take r * out of the line of n.";
  }
  show("verdict", words[0]);
  show("reasons", words[1]);
}

function bestInWords(experiment) {
  const losses = bestLosses(experiment), best = bestOf(experiment.runs.at(-1));
  if (losses.length > 1) return `${mean(losses).toFixed(3)}, mean of ${losses.length} runs`;
  if (losses.length) return losses[0].toFixed(3);
  return best ? `${best[1].toFixed(3)}, not finished` : "none";
}

function runInWords(run) {
  const best = bestOf(run);
  const loss = best ? `best loss ${best[1].toFixed(3)} at step ${best[0]}`
    : `training loss ${run.training.at(-1)[1].toFixed(3)}`;
  const ending = { unfinished: "reached", stopped: "stopped at", diverged: "diverged after" }[run.ending];
  return `Seed ${run.seed}: ${loss}${ending ? `, ${ending} step ${lastStep(run)}` : ""}`;
}

function showChart(experiments, busy) {
  const shown = experiments.filter(({ id }) => !offChart.has(id));
  const curves = shown.flatMap(({ runs, colour, mark }) => runs.flatMap(run => {
    const validation = { name: `validation ${colour}`, points: run.validation, mark, best: bestOf(run) };
    const needsTraining = one("show-training").checked || run.validation.length < 2;
    return needsTraining ? [{ name: `training ${colour}`, points: run.training }, validation] : [validation];
  }));
  const ends = shown.flatMap(({ id, steps, runs }) => (id === busy ? [steps] : runs.map(lastStep)));
  drawChart(one("chart"), curves, ends.length ? Math.max(10, ...ends) : 400);
}

// `page` has `gru`, `isIdle`, `busy` (the id in training), and functions from class.js.
export function showExperiments(page) {
  const every = store.all("experiment").map((experiment, place) => ({
    ...experiment,
    name: experiment.name.trim() || "no name",
    runs: runsOf(experiment.id),
    mark: MARKS[place % MARKS.length],
    colour: `colour-${place % MARKS.length}`,
  })).filter(({ runs }) => runs.length);
  const experiments = every.filter(({ isRemoved }) => !isRemoved);
  const removed = every.filter(({ isRemoved }) => isRemoved);
  function setRemoved(id, isRemoved, list) {
    change(id, { isRemoved });
    page.refresh();
    one(list).querySelector(`[data-id="${id}"] button`).focus();
  }

  showChart(experiments, page.busy);
  showVerdict(experiments, page.gru, page.busy);
  one("legend-table").hidden = !experiments.length;
  fillList(one("legend"), "legend-row", experiments, (experiment, part, row) => {
    row.className = experiment.colour;
    write(part("mark"), experiment.mark);
    write(part("name"), experiment.name);
    write(part("best"), bestInWords(experiment));
    part("shown").checked = !offChart.has(experiment.id);
    part("shown").onchange = () => {
      if (!offChart.delete(experiment.id)) offChart.add(experiment.id);
      page.refresh();
    };
  });

  fillList(one("cards"), "card", experiments.toReversed(), (experiment, part, card) => {
    const { id, runs, hidden, steps } = experiment, text = page.textOf(experiment);
    const latest = runs.findLast(run => run.sample) ?? runs.at(-1);
    const parameters = Math.max(...runs.map(run => run.parameters));
    card.className = experiment.colour;
    card.setAttribute("aria-label", experiment.name);
    write(part("mark"), experiment.mark);
    if (part("name").value !== store.get(id).name) part("name").value = store.get(id).name;
    write(part("size"), `${counted(hidden, "unit")}, ${counted(steps, "step")}, ` +
      `${counted(parameters, "parameter")}. Text: ${text ? page.nameOfText(text) : "not kept"}`);
    write(part("runs"), runs.map(runInWords).join("\n"));
    write(part("source"), latest.source);
    write(part("sample"), latest.sample);
    write(part("equations"), experiment.cell);
    allow(part("again"), page.isIdle && Boolean(text));
    allow(part("remove"), id !== page.busy);
    part("name").oninput = () => {
      change(id, { name: part("name").value });
      page.refresh();
    };
    onPress(part("again"), () => page.train(store.get(id), text));
    onPress(part("edit"), () => page.edit(experiment, text));
    onPress(part("remove"), () => setRemoved(id, true, "removed"));
  });
  fillList(one("removed"), "removed-row", removed, ({ id, name }, part) => {
    write(part("restore"), `Bring back ${name}`);
    onPress(part("restore"), () => setRemoved(id, false, "cards"));
  });
}

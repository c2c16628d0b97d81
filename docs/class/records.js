// The student's work is a set of records, each with a `kind` and an `id`:
//   text, cell   one version of what is in a box
//   experiment   a cell, a text, and a number of units and of steps, under a name
//   run          one training of an experiment, from one seed
// All but a run take their id from their content, so two tabs or two files never conflict.

const isText = value => typeof value === "string";
const isFlag = value => typeof value === "boolean";
const isWhole = (least, most) => value => Number.isInteger(value) && least <= value && value <= most;
const isCount = isWhole(0, 1e15);
const isPoint = point => Array.isArray(point) && isCount(point[0]) &&
  Number.isFinite(point[1]) && Math.abs(point[1]) < 1e40;
const isCurve = value => Array.isArray(value) && value.length < 1000 && value.every(isPoint);
const isEnding = value => ["unfinished", "finished", "stopped", "diverged"].includes(value);

const FIELDS = new Map(Object.entries({
  text: { content: isText },
  cell: { content: isText },
  experiment: {
    name: isText, cell: isText, text: isText, isRemoved: isFlag,
    hidden: isWhole(1, 256), steps: isWhole(10, 20000),
  },
  run: {
    experiment: isText, seed: isWhole(1, 1e6), parameters: isCount, ending: isEnding,
    training: isCurve, validation: isCurve, sample: isText, source: isText,
  },
}));

// Two 32-bit hashes. A page that comes over plain HTTP has no crypto.subtle.
function digest(text) {
  let first = 1, second = 2;
  for (let place = 0; place < text.length; place++) {
    first = Math.imul(first ^ text.charCodeAt(place), 0x01000193);
    second = Math.imul(second ^ (second >>> 15) ^ text.charCodeAt(place), 0x5bd1e995);
  }
  return [first, second].map(hash => (hash >>> 0).toString(36)).join(".");
}

// Returns the equations without comments, spaces or empty lines.
export const bare = cell => cell.replace(/#.*|[^\S\n]/g, "").split("\n").filter(Boolean).join("\n");

export const versionId = (kind, content) => `${kind}-${digest(content)}`;
export const experimentId = ({ cell, text, hidden, steps }) =>
  `experiment-${digest([bare(cell), text, hidden, steps].join())}`;
export const newRunId = () => `run-${crypto.getRandomValues(new Uint32Array(2)).join(".")}`;

export function isRecord(record) {
  const fields = FIELDS.get(record?.kind);
  if (!fields || !isText(record.id) || !isCount(record.made)) return false;
  if (!Object.entries(fields).every(([name, isRight]) => isRight(record[name]))) return false;
  if (record.kind === "run") return record.id.startsWith("run-") && record.training.length > 0;
  if (record.kind === "experiment") return record.id === experimentId(record);
  return record.id === versionId(record.kind, record.content);
}

export const lastStep = run => run.training.at(-1)[0];

// Returns the step and the loss of the run's best validation, if it had any.
export const bestOf = run => run.validation.toSorted((a, b) => a[1] - b[1])[0];

// Returns one finished run for each seed. A second from the same seed would only be a copy.
export function finishedOf(runs) {
  const finished = runs.filter(run => run.ending === "finished");
  return [...new Map(finished.map(run => [run.seed, run])).values()];
}

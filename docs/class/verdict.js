// Says which of two experiments did better, unless the comparison is unfair or within noise.
import { counted } from "./dom.js";
import { bestOf, finishedOf } from "./records.js";

// With too few runs to measure the noise, this share of the loss stands in for it. At 64 units and
// 400 steps, two seeds of one cell seldom differed by more, on five texts of English, Spanish,
// Chinese and music.
const USUAL_NOISE = 0.03;
// Student's t for 95%, from 2 degrees of freedom up. The last serves for all higher ones.
const T = [4.3, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

const sum = values => values.reduce((total, value) => total + value, 0);
export const mean = values => sum(values) / values.length;
const squares = values => sum(values.map(value => (value - mean(values)) ** 2));

export const bestLosses = ({ runs }) => finishedOf(runs).map(bestOf).filter(Boolean).map(best => best[1]);

// Returns how the two differ, other than in their cells.
export function differences(a, b) {
  return [
    a.text !== b.text && "different texts",
    a.hidden !== b.hidden && `${a.hidden} units against ${b.hidden}`,
    a.steps !== b.steps && `${a.steps} steps against ${b.steps}`,
  ].filter(Boolean);
}

// Returns the margin of a two-sample t-test, or null if a side has only one run.
function measuredNoise(first, second) {
  if (first.length < 2 || second.length < 2) return null;
  const freedom = first.length + second.length - 2;
  const variance = (squares(first) + squares(second)) / freedom;
  const t = T[freedom - 2] ?? T.at(-1);
  return t * Math.sqrt(variance * (1 / first.length + 1 / second.length));
}

// Returns a headline and its reasons.
export function verdict(a, b) {
  if (a.id === b.id) return ["Choose two different experiments.", ""];
  const unequal = differences(a, b);
  if (unequal.length) {
    return ["This is not a fair test of the cells.", `They have ${unequal.join(", and ")}. ` +
      "Train both cells with the same text, Units and Steps."];
  }
  for (const { name, runs } of [a, b]) {
    if (finishedOf(runs).length) continue;
    if (runs.at(-1).ending === "diverged") {
      return [`${name} diverged.`, "It has no finished run to compare."];
    }
    return ["This is not a fair test yet.", `${name} has no run that took all its steps. ` +
      "If it is not training now, press its Train again."];
  }
  if (!bestLosses(a).length || !bestLosses(b).length) {
    return ["These cannot be compared.", "The text is too short, or repeats too much, to keep " +
      "a part for validation. Use more text."];
  }

  const [better, worse] = [a, b].sort((x, y) => mean(bestLosses(x)) - mean(bestLosses(y)));
  const [low, high] = [better, worse].map(bestLosses);
  const gap = mean(high) - mean(low), noise = measuredNoise(low, high);
  const [few, many] = [better, worse].map(({ runs }) => finishedOf(runs)[0].parameters);
  const figures = `The loss of ${better.name} is lower by ${gap.toFixed(3)}. It has ` +
    `${counted(few, "parameter")}, against ${many.toLocaleString("en")}.`;
  const tie = "Too close to call: the difference is within noise.";
  if (noise === null) {
    const usual = USUAL_NOISE * Math.max(1, mean(high));
    return [gap > usual ? `${better.name} probably beat ${worse.name}.` : tie,
      `${figures} Luck alone can give about ${usual.toFixed(2)}, as a rule of thumb. ` +
      "To measure it, press Train again until each has two runs or more."];
  }
  return [gap > noise ? `${better.name} beat ${worse.name} on this text.` : tie,
    `${figures} Over these ${low.length + high.length} runs, luck alone could give up to ` +
    `${noise.toFixed(3)} (a t-test at 95%).`];
}

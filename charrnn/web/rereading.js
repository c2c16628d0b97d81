// From one key to the next, most of a prompt is the same. So the page keeps the reading after each of
// its last characters, and goes on from where the text changed. After "it has", "it had" takes one step.

const MOST_READ = MODEL.mode === "records" ? 3000 : 1000;  // characters of a text that is new
const MOST_FOLLOWED = 5 * MOST_READ;  // characters of one that grows
const VALUES_IN_A_STEP = HIDDEN * VIEW.slabs.length * Math.max(1, labels.length);
const MOST_HELD = Math.min(1000, Math.max(100, Math.ceil(5e6 / VALUES_IN_A_STEP)));  // readings under a label
const lastSteps = new Map();  // by label id

function sharedLength(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

let [lastText, lastStart] = ["", 0];

/** The end of a text. It starts where it did last time if it can, since a new start means reading it all. */
function partToRead(text) {
  const unread = text.length - sharedLength(text, lastText), length = text.length - lastStart;
  if (unread > MOST_READ || unread >= length || length < MOST_READ / 2 || length > MOST_FOLLOWED) {
    lastStart = Math.max(0, text.length - MOST_READ);
    if (text.codePointAt(lastStart - 1) > 0xffff) lastStart--;  // Half of an emoji is no character.
  }
  lastText = text;
  return text.slice(lastStart);
}

/** { char, surprise, reading } for each character of one example. Only the last MOST_HELD have their reading. */
function* stepsOf(text, label) {
  const chars = [...text], known = lastSteps.get(label) ?? [];
  const shared = sharedLength(chars, known.map(({ char }) => char));
  const steps = known[shared - 1]?.reading ? known.slice(0, shared) : [];
  if (steps.length < chars.length) lastSteps.set(label, steps);  // What is read stays, even if this job is stopped.
  for (const char of chars.slice(steps.length)) {
    const previous = steps.at(-1)?.reading ?? new Reading(label).read(MODEL.opening), surprise = previous.surprise(char);
    const reading = steps.length || BOUNDARY ? previous.copy() : new Reading(label);  // as in readPrefix
    reading.nats += surprise;
    steps.push({ char, surprise, reading: reading.read(char) });
    const old = steps.length - 1 - MOST_HELD;
    if (old >= 0) steps[old] = { char: chars[old] };
    yield;
  }
  return steps;
}

/** It gives what readPrefix gives. */
function* reread(text, label) {
  return text ? (yield* stepsOf(text, label)).at(-1).reading : yield* readPrefix(text, label);
}

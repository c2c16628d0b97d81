// What can be done with the network: sampling, predicting and scoring.

function requireOnly(others, what) {
  const [name] = Object.keys(others);
  if (name !== undefined) throw new TypeError(`${what} has no option ${name}.`);
}

/** The ids of the labels to read a text under: all of them if none is given, or just null. */
function labelIds(label) {
  if (label === undefined || label === null) return labels.length ? [...labels.keys()] : [null];
  const id = MODEL.labels.indexOf(String(label).normalize("NFC"));
  if (id < 0) throw new RangeError(`This model has no label ${label}.`);
  return [id];
}

/** The few of these label ids that a text is scored under: those that the bag finds likeliest. */
function shortlist(example, ids) {
  if (!BAG || ids.length <= MODEL.shortlist) return ids;
  const logits = bagLogits(example);
  return [...ids].sort((a, b) => logits[b] - logits[a]).slice(0, MODEL.shortlist);
}

const logPrior = id => Math.log(MODEL.prior[id ?? 0]);

/** Reads the last example of a prefix. With `isScored`, the reading adds up its `nats`. */
function* readPrefix(prefix, label, isScored = false) {
  const reading = new Reading(label);
  if (BOUNDARY || !prefix) reading.read(MODEL.opening);
  for (const char of BOUNDARY ? prefix.split(BOUNDARY).at(-1) : prefix) {
    if (isScored) reading.nats += reading.surprise(char);
    reading.read(char);
    yield;
  }
  return reading;
}

function* exampleNats(example, ids) {
  const nats = [];
  for (const id of ids) {
    const reading = yield* readPrefix(example, id, true);
    nats.push(reading.nats + reading.surprise(BOUNDARY));
  }
  return nats;
}

/** Numbers from 0 to 1: a counter, mixed as in MurmurHash3. */
function randomFrom(seed) {
  if (seed === undefined || seed === null) return Math.random;
  if (!Number.isSafeInteger(seed)) throw new RangeError("seed must be a whole number.");
  const mix = x => {
    x = Math.imul(x ^ x >>> 16, 0x85ebca6b);
    x = Math.imul(x ^ x >>> 13, 0xc2b2ae35);
    return (x ^ x >>> 16) >>> 0;
  };
  let counter = mix(seed ^ mix(seed / 2 ** 32 + 1));
  return () => mix(counter = counter + 0x9e3779b9 | 0) / 2 ** 32;
}

/** A place in `shares`, as likely as its share. */
function draw(shares, random) {
  let left = random() * shares.reduce((a, b) => a + b);
  const place = shares.findIndex(share => (left -= share) < 0);
  return place < 0 ? shares.findIndex(share => share > 0) : place;
}

/** Sets to 0 all but the `topK` likeliest, and of those all but the fewest that add up to `topP`. */
function truncated(p, topK, topP) {
  const order = [...p.keys()].sort((a, b) => p[b] - p[a]).slice(0, topK), kept = p.map(() => 0);
  let left = topP * order.reduce((sum, id) => sum + p[id], 0);
  for (const id of order) {
    kept[id] = p[id];
    if ((left -= p[id]) <= 0) break;
  }
  return kept;
}

/** The options of `sample`, checked and with their defaults. */
function samplingOptions({ prefix = "", length, temperature, topK, topP, stop, label, guidance, seed, ...others }) {
  requireOnly(others, "sample");
  const isPassage = !BOUNDARY && (length ?? null) === null;
  length ??= isPassage ? PASSAGE.LONGEST : MODEL.length;
  [temperature, topK, topP, label] = [temperature ?? MODEL.temperature, topK ?? IDS.size, topP ?? 1, label ?? null];
  if (!(Number.isInteger(length) && length >= 0)) throw new RangeError("length must be a whole number, from 0.");
  if (!(Number.isFinite(temperature) && temperature >= 0)) throw new RangeError("temperature must be a number, from 0.");
  if (!(Number.isInteger(topK) && topK >= 1)) throw new RangeError("topK must be a whole number, from 1.");
  if (!(Number.isFinite(topP) && topP > 0 && topP <= 1)) throw new RangeError("topP must be above 0, and at most 1.");
  if (topK === 1) temperature = 0;
  guidance ??= label === null || temperature === 0 || temperature === 1 ? 0 : MODEL.guidance.usual;
  if (!(Number.isFinite(guidance) && guidance >= 0)) throw new RangeError("guidance must be a number, from 0.");
  if (guidance && !(labels.length && temperature)) throw new RangeError("guidance needs a model with labels, a temperature above 0, and no topK of 1.");
  const stops = [stop ?? []].flat().map(text => applyOptions(clean(text, "stop")));
  if (!stops.every(Boolean)) throw new RangeError("stop needs some text to stop at.");
  const start = asPrefix(prefix), own = BOUNDARY ? start.split(BOUNDARY).at(-1) : start;
  return { start, own, isPassage, length, temperature, topK, topP, stops, label, guidance, random: randomFrom(seed) };
}

/** Goes on from a reading. It yields each new character once that is sure to stay, and returns them all. */
function* continuing(reading, { own, isPassage, length, temperature, topK, topP, stops, random }) {
  const strength = BOUNDARY ? 0 : strengthAt(temperature), names = strength ? yield* namesIn(own) : [];
  const known = [...MODEL.characters], isUnfit = char => BOUNDARY ? isSpace(char) || stops.includes(char) : isPassage && char === "\n";
  const unfit = own || known.every(isUnfit) ? [] : known.filter(isUnfit);  // to come first
  const reach = Math.max(PEOPLE.RISING, ...stops.map(text => text.length)), held = isPassage ? PASSAGE.AHEAD : 0;
  let chars = [], tail = "", shown = 0;
  while (chars.length < length) {
    let p = reading.probabilities(temperature, chars.length ? [] : unfit);
    if (topK < IDS.size || topP < 1) p = truncated(p, topK, topP);
    if (names.length) lift(p, names, own.slice(-reach) + tail, strength);
    const char = SYMBOLS[1 + draw(p, random)];
    if (char === BOUNDARY) break;
    chars.push(char);
    tail = (tail + char).slice(-reach - 1);
    const cut = Math.max(0, ...stops.map(text => tail.endsWith(text) ? [...text].length : 0));
    if (cut || isPassage && endsPassage(chars, chars.length - held)) {
      chars = chars.slice(0, -(cut || held));
      break;
    }
    yield chars.length > held ? chars[shown++] : undefined;
    reading.read(char);
  }
  yield* chars.slice(shown);
  return chars.join("");
}

/** Runs a job, and shows nothing of what it yields. */
function* unseen(job) {
  for (;;) {
    const { done, value } = job.next();
    if (done) return value;
    yield;
  }
}

const readPrompt = ({ start, isPassage, label }, read) => readUnderEach(start || (isPassage ? passageOpening() : ""), label, read);

/** One of the readings of `readPrompt`, by how likely its label is. */
function* drawReading({ own, temperature, random }, weighed) {
  if (weighed.length === 1) return weighed[0].reading;
  const { reading } = weighed[draw(weighed.map(({ share }) => share), random)];
  if (!(BAG && own && temperature !== 1)) return reading;
  // The bag knows better than a small network which label goes with the prefix, but it needs a whole example.
  const trial = { ...samplingOptions({ length: MODEL.guidance.trialLength, temperature: 1 }), own, random };
  const ending = yield* unseen(continuing(reading.copy(), trial));
  return weighed[draw(yield* labelShares(asExample(own + ending)), random)].reading;
}

/** Yields the new characters of a sample, and returns them all. The reading stays as it is. */
function* sampling(reading, options) {
  const { own, guidance, random } = options;
  if (!guidance) return yield* continuing(reading.copy(), options);
  // A candidate that is taken for another label has less chance.
  const candidates = [], logWeights = [];
  while (candidates.length < MODEL.guidance.candidates) {
    candidates.push(yield* unseen(continuing(reading.copy(), options)));
    const likelihoods = Array.from(yield* labelShares(asExample(own + candidates.at(-1))), (p, id) => p / MODEL.prior[id]);
    logWeights.push(Math.min(guidance, 1e30) * Math.log(Math.max(likelihoods[reading.label] / Math.max(...likelihoods), 1e-30)));
  }
  const best = Math.max(...logWeights), chosen = candidates[draw(logWeights.map(x => Math.exp(x - best)), random)];
  yield* chosen;
  return chosen;
}

/** [{ reading, share }] for each label, where the share is its probability given the prefix. A page has its own `read`. */
function* readUnderEach(prefix, label, read = readPrefix) {
  const ids = labelIds(label), readings = [];
  for (const id of ids) readings.push(yield* read(prefix, id, ids.length > 1));
  const shares = softmax(readings.map(({ label, nats }) => logPrior(label) - nats));
  return readings.map((reading, n) => ({ reading, share: shares[n] }));
}

function* predicting(prefix, label, read) {
  const p = new Float64Array(SYMBOLS.length - 1);
  for (const { reading, share } of yield* readUnderEach(prefix, label, read)) {
    addInto(p, reading.probabilities().map(x => x * share));
  }
  const all = Array.from(p, (probability, n) => ({ char: SYMBOLS[n + 1], probability, end: SYMBOLS[n + 1] === BOUNDARY }));
  return all.sort((a, b) => b.probability - a.probability);
}

/** A model with no bag of n-grams classifies by Bayes' rule. */
function* bayesProbabilities(example) {
  const nats = yield* exampleNats(example, labelIds()), softening = MODEL.labelTemperature;
  return softmax(nats.map((loss, id) => logPrior(id) / Math.sqrt(softening) - loss / softening));
}

/**
 * A string, prefix included.
 * @param {{ prefix?: string, length?: number, temperature?: number, topK?: number, topP?: number,
 *   stop?: string | string[], label?: string, guidance?: number, seed?: number }} [options]
 * @returns {string}
 */
export function sample(options = {}) {
  if (typeof options !== "object") throw new TypeError('sample takes its options as an object, such as { prefix: "it has" }.');
  const checked = samplingOptions(options), reading = finish(drawReading(checked, finish(readPrompt(checked))));
  return asShown(checked.start) + finish(sampling(reading, checked));
}

/**
 * The likeliest comes first. `end` marks the end of a line or record.
 * @type {(prefix?: string, options?: { label?: string }) => { char: string, probability: number, end: boolean }[]}
 */
export function next(prefix = "", { label, ...others } = {}) {
  requireOnly(others, "next");
  return finish(predicting(asPrefix(prefix), label));
}

/**
 * The loss is in nats a character, or null if there are none.
 * @type {(text: string, options?: { label?: string }) => { characters: number, unknown: number, loss: number | null }}
 */
export function score(text, { label, ...others } = {}) {
  requireOnly(others, "score");
  const ids = labelIds(label), whole = clean(text, "The text").replace(BOUNDARY ? /(?<=^|\n)\ufeff/g : /^\ufeff/, "");
  let characters = 0, unknown = 0, nats = 0;
  for (const part of (BOUNDARY ? split(`${whole}\n`).map(asExample) : [applyOptions(whole)]).filter(Boolean)) {
    const chars = [...part];
    characters += chars.length + (BOUNDARY ? 1 : 0);
    unknown += chars.filter(char => !IDS.has(char)).length;
    if (BOUNDARY) {
      const likely = shortlist(part, ids), losses = finish(exampleNats(part, likely));
      nats += ids.length > 1 ? -logSumExp(losses.map((loss, at) => logPrior(likely[at]) - loss)) : losses[0];
    } else {
      const reading = new Reading(null);
      nats += new Reading(null).read(MODEL.opening).surprise(chars[0]);
      for (let t = 1; t < chars.length; t++) nats += reading.read(chars[t - 1]).surprise(chars[t]);
    }
  }
  return { characters, unknown, loss: characters ? nats / characters : null };
}

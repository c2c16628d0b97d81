// Classifying, with the bag of n-grams. MODEL.bag says what it is.

const BAG = MODEL.bag;
const BAG_IDS = new Map([null, ...BAG?.characters ?? ""].map((char, id) => [char, id]));

/** The text's vector times the weights: a logit for each label. */
function bagLogits(text) {
  const capitals = `${BAG.start} ${[...text].slice(0, BAG.longestText).join("")} `.toUpperCase();
  const spelling = BAG.merges_i ? capitals.replace(/İ|I\u0307/g, "I") : capitals;
  const ids = [...spelling].map(char => BAG_IDS.get(char) ?? 0), times = new Map();
  for (let start = 0; start < ids.length; start++) {
    let ngram = 0;
    for (const id of ids.slice(start, start + BAG.order)) {
      if (!(ngram = longer(ngram, id, KEYS.bag, BAG_IDS.size))) break;
      times.set(ngram, (times.get(ngram) ?? 0) + 1);
    }
  }
  const values = [...times].map(([ngram, count]) => [ngram, (1 + Math.log(count)) * WEIGHTS["bag.importance"].values[ngram]]);
  const length = Math.sqrt(values.reduce((sum, [, value]) => sum + value ** 2, 1e-12));
  const logits = Float64Array.from(WEIGHTS["bag.W"](0));  // The empty n-gram has the biases.
  for (const [ngram, value] of values) addInto(logits, WEIGHTS["bag.W"](ngram).map(x => x * value / length));
  return logits;
}

/** The probability of each label. */
function* labelShares(example) {
  return !example ? MODEL.prior : BAG ? softmax(bagLogits(example)) : yield* bayesProbabilities(example);
}

function* classifying(text) {
  if (!labels.length) throw new TypeError("This model has no labels to choose among.");
  const example = asExample(clean(text, "The text"));
  if (!example) return [];
  const p = yield* labelShares(example);
  const all = labels.map((label, id) => ({ label, probability: p[id] }));
  return all.sort((a, b) => b.probability - a.probability);
}

/** The names of the model's labels. It is empty if there are none. @type {readonly string[]} */
export const labels = Object.freeze([...MODEL.labels]);

/**
 * The likeliest comes first. It is empty for an empty text.
 * @type {(text: string) => { label: string, probability: number }[]}
 */
export function classify(text) {
  return finish(classifying(text));
}

// The bag of n-grams, which classifies. MODEL.bag says what it is.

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

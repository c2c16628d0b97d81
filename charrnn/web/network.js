// The network. MODEL says what it is, and `step` is its cell.

const HIDDEN = MODEL.hidden;
const SYMBOLS = [null, ...MODEL.characters];  // by id. Id 0 stands for every unknown character.
const IDS = new Map(SYMBOLS.map((char, id) => [char, id]));
const idOf = char => IDS.get(char) ?? 0;

const entries = name => Array.from({ length: MODEL.shapes[name][0] }, (_, i) => WEIGHTS[name](i));
const LAYERS = Array.from({ length: MODEL.layers }, (_, n) => ["W", "U", "b"].map(p => entries(`layers.${n}.${p}`)));

/** out += matrix × x. The matrix has a row for each value of `out`. */
function multiplyAdd(x, matrix, out) {
  const size = x.length;
  let row = 0;
  for (; row + 3 < out.length; row += 4) {  // Four rows at a time share each read of x.
    let a = 0, b = 0, c = 0, d = 0;
    for (let k = 0, at = row * size | 0; k < size; k++, at = at + 1 | 0) {
      const value = x[k];
      a += value * matrix[at];
      b += value * matrix[at + size | 0];
      c += value * matrix[at + 2 * size | 0];
      d += value * matrix[at + 3 * size | 0];
    }
    out[row] += a;
    out[row + 1] += b;
    out[row + 2] += c;
    out[row + 3] += d;
  }
  for (; row < out.length; row++) {
    let sum = 0;
    for (let k = 0; k < size; k++) sum += x[k] * matrix[row * size + k];
    out[row] += sum;
  }
}

function normalize(x, out) {
  const mean = x.reduce((sum, value) => sum + value, 0) / HIDDEN;
  const variance = x.reduce((sum, value) => sum + (value - mean) ** 2, 0) / HIDDEN;
  x.forEach((value, i) => { out[i] = (value - mean) / Math.sqrt(variance + MODEL.normEpsilon); });
}

const products = new Map();

/** The first layer's Wx for a row of an embedding, computed once. With no embedding, x is one-hot. */
function firstProducts(embedding, id) {
  const key = `${embedding} ${id}`;
  if (!products.has(key)) {
    const x = WEIGHTS[embedding]?.(id) ?? Float32Array.from(SYMBOLS, (_, other) => other === id);
    products.set(key, LAYERS[0][0].map(W => {
      const sums = new Float32Array(HIDDEN);
      multiplyAdd(x, W, sums);
      return sums;
    }));
  }
  return products.get(key);
}

/** One text being read, from the zero state, under one label's id or null. */
class Reading {
  constructor(label) {
    const slabs = () => Array.from({ length: MODEL.slabs }, () => new Float32Array(HIDDEN));
    [this.now, this.before] = [LAYERS.map(slabs), LAYERS.map(slabs)];
    this.logits = new Float32Array(SYMBOLS.length);
    Object.assign(this, { label, ngrams: [], ids: [], candidates: [], nats: 0 });
  }

  read(char) {
    const id = idOf(char);
    [this.now, this.before] = [this.before, this.now];
    this.ngrams = [0, ...this.ngrams].map(ngram => longer(ngram, id, KEYS.tables ?? [], SYMBOLS.length)).filter(Boolean);
    let x;
    LAYERS.forEach(([W, U, b], layer) => {
      const now = this.now[layer];
      W.forEach((matrix, slab) => {
        if (MODEL.biases) now[slab].set(b[slab]); else now[slab].fill(0);
        if (layer > 0) return multiplyAdd(x, matrix, now[slab]);
        addInto(now[slab], firstProducts("embedding", id)[slab]);
        if (this.label !== null) addInto(now[slab], firstProducts("label_embedding", this.label)[slab]);
      });
      if (layer === 0) for (const n of this.ngrams) addInto(now[MODEL.candidate], WEIGHTS["ngrams.rows"](n));
      step(U, b, now, this.before[layer]);
      x = now[MODEL.output];
    });
    this.logits.set(WEIGHTS["output.b"].values);
    multiplyAdd(x, WEIGHTS["output.W"].values, this.logits);
    if (LOOKBACK) {
      const gates = WEIGHTS["lookback.b"].values.slice();
      multiplyAdd(x, WEIGHTS["lookback.W"].values, gates);
      this.ids.push(id);
      this.candidates = countVotes(this.ids, this.logits, gates);
      for (const { id, gain } of this.candidates) this.logits[id] += gain;
    }
    if (!this.logits.every(Number.isFinite)) throw new RangeError("The cell's values have overflowed on this text.");
    return this;
  }

  /** A reading that goes on from here by itself. */
  copy() {
    const copy = new Reading(this.label), { now, before } = copy;  // `before` is only room for the next step.
    now.forEach((slabs, layer) => slabs.forEach((slab, n) => slab.set(this.now[layer][n])));
    return Object.assign(copy, this, { now, before, logits: this.logits.slice(), ids: [...this.ids] });
  }

  /** The loss in nats, if this character comes next. */
  surprise(char) {
    return IDS.has(char) ? logSumExp(this.logits) - this.logits[idOf(char)] : MODEL.unknownCost;
  }

  /** For each of MODEL.characters. Those that are `unfit` get 0. */
  probabilities(temperature = 1, unfit = []) {
    const logits = tempered(this.logits, this.candidates, temperature).subarray(1);
    for (const char of unfit) if (IDS.has(char)) logits[idOf(char) - 1] = -Infinity;
    const top = logits.reduce((a, b) => Math.max(a, b));
    const shares = Float64Array.from(logits).map(x => x === top ? 1 : Math.exp((x - top) / temperature));
    const total = shares.reduce((a, b) => a + b);
    return shares.map(share => share / total);
  }
}

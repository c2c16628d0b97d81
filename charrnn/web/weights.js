// The weights, which `packed` holds, and what the network and the bag of n-grams both do with them.

/** Each matrix of a stack comes with a row for each input, and gets one for each output. */
function transposed(values, [count, inputs, outputs]) {
  const result = new Float32Array(values.length);
  for (let start = 0; start < count * inputs * outputs; start += inputs * outputs) {
    for (let i = 0; i < inputs; i++) {
      for (let o = 0; o < outputs; o++) result[start + o * inputs + i] = values[start + i * outputs + o];
    }
  }
  return result;
}

/** A block is a float32 scale, and then up to `size` multiples of it. Returns where the blocks end. */
function readBlocks(view, at, { size, bits }, values) {
  for (let i = 0; i < values.length;) {
    const scale = view.getFloat32(at, true), end = Math.min(i + size, values.length);
    for (at += 4; i < end; i++, at += bits >> 3) values[i] = scale * (bits === 8 ? view.getInt8(at) : view.getInt16(at, true));
  }
  return at;
}

function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length), view = new DataView(bytes.buffer);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  let at = 0;
  const weights = {};
  for (const [name, shape] of Object.entries(MODEL.shapes)) {
    const stored = new Float32Array(shape.reduce((a, b) => a * b)), size = stored.length / shape[0];
    at = readBlocks(view, at, MODEL.blocks[name], stored);
    const values = shape.length === 3 ? transposed(stored, shape) : stored;
    weights[name] = Object.assign(i => values.subarray(i * size, (i + 1) * size), { values });
  }
  // An n-gram's key is the number of all but its last symbol, times the vocabulary, plus that symbol.
  // They rise, and each is stored as its distance from the last, seven bits to a byte.
  const keys = {};
  for (const [name, count] of Object.entries(MODEL.ngrams)) {
    const own = keys[name] = new Float64Array(count);
    for (let n = 1; n < count; n++) {
      own[n] = own[n - 1];
      for (let worth = 1, more = true; more; worth *= 128, more = bytes[at++] > 127) own[n] += worth * (bytes[at] & 127);
    }
  }
  return [weights, keys];
}

const [WEIGHTS, KEYS] = unpack(packed());  // WEIGHTS[name](i) is entry i of that parameter.

function addInto(out, values) {
  for (let i = 0; i < values.length; i++) out[i] += values[i];
}

function logSumExp(values) {
  let top = -Infinity, total = 0;
  for (const value of values) top = Math.max(top, value);
  for (const value of values) total += Math.exp(value - top);
  return top + Math.log(total);
}

function softmax(scores) {
  const total = logSumExp(scores);
  return scores.map(x => Math.exp(x - total));
}

/** The number of the n-gram that is this one and then the symbol, or 0. */
function longer(ngram, id, keys, symbols) {
  const key = ngram * symbols + id;
  let low = 0, high = keys.length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (keys[middle] <= key) low = middle; else high = middle;
  }
  return keys[low] === key ? low : 0;
}

/** Each job is a generator that pauses often, so that a page can stay responsive. This runs one to its end. */
function finish(job) {
  for (;;) {
    const { done, value } = job.next();
    if (done) return value;
  }
}

// Running text: where a passage starts and ends, and keeping the people of a prefix in the story.

const { passage: PASSAGE, people: PEOPLE } = MODEL;
const isLower = char => /^\p{Ll}/u.test(char);
const endsInTitle = text => /(?<![\p{L}\p{N}])\p{Lu}[\p{L}\p{N}]{0,2}\.$/u.test(text);  // as in "Mr."

/** The end of a sentence, and what this model expects between two paragraphs. */
function passageOpening() {
  const mark = [..."。."].find(char => IDS.has(char));
  if (!mark) return "";
  const following = new Reading(null).read(mark).read(MODEL.opening).probabilities();
  return mark + MODEL.opening + (following[idOf("\n") - 1] > PASSAGE.LIKELY ? "\n" : "");
}

/** Whether a passage may end after `at` of these characters. The longer it is, the more places will do. */
function endsPassage(chars, at) {
  const { SPEECH, SENTENCE, LINE, WORD, AHEAD, MARKS, WIDE_MARKS, CLOSERS } = PASSAGE;
  if (at < SPEECH || isSpace(chars[at - 1])) return false;
  const text = chars.slice(at - AHEAD, at).join(""), last = chars[at - 1], following = chars.slice(at, at + AHEAD).join("");
  const endsWith = marks => new RegExp(`[${marks}][${CLOSERS}]*$`, "u").test(text), hasSpace = isSpace(chars[at]);
  const hasMark = endsWith(MARKS) ? hasSpace : endsWith(WIDE_MARKS) && !(CLOSERS + WIDE_MARKS).includes(chars[at]);
  const goesOn = last !== "." && isLower(trimStart(following));  // as in: "Why?" he asked.
  if (hasMark && !goesOn && !endsInTitle(text) && (at >= SENTENCE || CLOSERS.includes(last) || chars[at] === "\n")) return true;
  const sooner = [...MARKS + WIDE_MARKS].some(mark => IDS.has(mark)) ? 0 : LINE - SPEECH;
  return at >= SENTENCE && following.startsWith("\n\n") || at >= LINE - sooner && chars[at] === "\n" || at >= WORD - sooner && hasSpace;
}

/** The words with a capital, but for titles and for common words that start a sentence. */
function* namesIn(prefix) {
  const text = prefix.slice(-PEOPLE.REACH), names = new Set();
  for (const { 0: word, index } of text.matchAll(/\p{L}+/gu)) {
    const following = text.substr(index + word.length, 2), before = text.slice(0, index).replace(/ +$/, "");
    const isTitle = endsInTitle(word + following.charAt(0)) || /^ \p{Lu}/u.test(following);
    if (!/^\p{Lu}\p{Ll}{2,}$/u.test(word) || isTitle || ![...word].every(char => IDS.has(char))) continue;
    if (!/[\p{Ll},]$/u.test(before) && !endsInTitle(before)) {
      const reading = new Reading(null).read(" ");
      for (const char of `${word.toLowerCase()} `) {
        reading.nats += reading.surprise(char);
        reading.read(char);
        yield;
      }
      if (reading.nats <= PEOPLE.STRANGE * (word.length + 1)) continue;
    }
    names.add(word);
  }
  return [...names];
}

/** Raises the share of each letter that starts a name or goes on with one, the more the longer none was used. */
function lift(shares, names, whole, strength) {
  const text = whole.slice(-PEOPLE.RISING), [begun] = text.match(/(?<!\p{L})\p{L}*$/u);
  const since = text.length - Math.max(0, ...names.map(name => text.lastIndexOf(name)));
  const letters = new Set(names.filter(name => name.startsWith(begun) && name !== begun).map(name => name[begun.length]));
  if (names.includes(begun)) for (const char of MODEL.characters.match(/\P{L}/gu) ?? []) letters.add(char);
  for (const letter of letters) shares[idOf(letter) - 1] *= Math.exp(Math.min(200, strength * (PEOPLE.HIGHEST * (since / PEOPLE.RISING) ** 2 + begun.length ** 2)));
}

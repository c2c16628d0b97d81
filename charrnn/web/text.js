// Text, as the model read it in training.

const BOUNDARY = MODEL.boundary;
const SPACE = "\\t-\\r\\x1c-\\x1f\\x85\\p{Z}";
const isSpace = char => new RegExp(`[${SPACE}]`, "u").test(char);
const trimStart = text => text.replace(new RegExp(`^[${SPACE}]+`, "u"), "");

function trim(text) {
  let end = text.length;
  while (end && isSpace(text[end - 1])) end--;
  return trimStart(text.slice(0, end));
}

function clean(text, what) {
  if (typeof text !== "string") throw new TypeError(`${what} must be a string.`);
  return text.replace(/\r\n?/g, "\n").normalize("NFC");
}

function applyOptions(text) {
  if (MODEL.lower) text = text.toLowerCase().normalize("NFC");
  if (!MODEL.lettersOnly) return text;
  // An invisible format character does not end a word, and a joiner is part of one.
  const replaced = char => !MODEL.wholeWords || !/\p{Cf}/u.test(char) || char === "\u200b" ? " "
    : MODEL.joiners.includes(char) ? char : "";
  const loose = new RegExp(`(^| )[${MODEL.joiners}]+`, "g");
  return text.replace(/[^\p{L}\p{M}]/gu, replaced).replace(loose, "$1").replace(/ +/g, " ");
}

const asExample = text => trim(applyOptions(MODEL.mode === "lines" ? text.replaceAll("\n", " ") : text));

/** The lines or records of a text. The last may be unfinished. */
function split(text) {
  const lines = text.split("\n");
  if (MODEL.mode === "lines") return lines;
  const records = [[]], separator = trim(MODEL.separator ?? "");
  lines.forEach((line, n) => {
    const isWhole = n < lines.length - 1;
    if (isWhole && trim(line) === separator) records.push([]); else records.at(-1).push(line);
  });
  return records.map(record => record.join("\n"));
}

/** The start of a text. A boundary follows each whole example. */
function asPrefix(text) {
  text = clean(text, "The prefix");
  if (!BOUNDARY) return applyOptions(text);
  const examples = split(text).map(applyOptions), last = examples.pop();
  return [...examples.map(trim).filter(Boolean), trimStart(last)].join(BOUNDARY);
}

const asShown = prefix => prefix.replaceAll("\r", () => `\n${MODEL.separator ?? ""}\n`);

// The panel that classifies. One example gets its likeliest labels, and several get one label each.

const MOST_CLASSIFIED = 500;  // examples
const MOST_QUOTED = 80;  // characters of each
const EXAMPLE = MODEL.mode === "lines" ? "line" : "text";

function howItWasRead(examples) {
  const count = examples.length.toLocaleString("en");
  if (!examples.length) return `Type a ${EXAMPLE}, or paste several, and the model guesses the label of each.`;
  if (examples.length > MOST_CLASSIFIED) return `The first ${MOST_CLASSIFIED} of ${count} ${EXAMPLE}s, each with its likeliest label.`;
  if (examples.length > 1) return `${count} ${EXAMPLE}s, each with its likeliest label.`;
  if (!asExample(examples[0])) return "This model reads only letters, and there are none.";
  if (!examples[0].includes("\n")) return "The likeliest labels.";
  const separator = MODEL.separator ? `A line of just ${[...MODEL.separator].map(signOf).join("")}` : "An empty line";
  return `The likeliest labels of all these lines as one text. ${separator} starts another.`;
}

function drawExamples(table, examples, answers) {
  table.replaceChildren();
  answers.forEach(([best], n) => {
    const row = add(table, "tr"), chars = [...examples[n].slice(0, 2 * MOST_QUOTED + 1)];
    add(row, "td", chars.slice(0, MOST_QUOTED).join("") + (chars.length > MOST_QUOTED ? "…" : "")).dir = "auto";
    setName(add(row, "td"), best?.label ?? "no letters");
    add(row, "td", best ? percent(best.probability) : "");
  });
}

function* labelling(text) {
  setBusy(true, "classes");
  const examples = split(`${clean(text, "The text")}\n`).map(trim).filter(Boolean), answers = [], table = byId("classes");
  for (const example of examples.slice(0, MOST_CLASSIFIED)) {
    answers.push(yield* classifying(example));
    yield;
  }
  byId("classified").textContent = howItWasRead(examples);
  table.className = examples.length > 1 ? "examples" : "bars";
  if (examples.length > 1) drawExamples(table, examples, answers);
  else drawBars(table, (answers[0] ?? []).slice(0, 5).map(({ label, probability }) => [label, probability]));
  setBusy(false, "classes");
}

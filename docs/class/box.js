// A box for the text or the equations, and its list "Start from", which has every earlier version.
import { fillSelect, one } from "./dom.js";
import { versionId } from "./records.js";
import * as store from "./store.js";

const LARGE_CUT = 20; // characters. Typing over this many keeps the version from before.
const WHEN = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hour12: false };

export class Box {
  // `kind` is "text" or "cell". `examples` maps names to contents.
  constructor(kind, examples, onChange) {
    Object.assign(this, { kind, onChange, area: one(kind), list: one(`${kind}s`) });
    this.examples = new Map(Object.entries(examples)
      .map(([name, content]) => [versionId(kind, content), { name, content }]));
    this.draft = null; // the id of the version that the next key may overwrite

    const chosen = this.find(store.settings[kind]) ?? store.all(kind).at(-1);
    this.area.value = chosen?.content ?? Object.values(examples)[0] ?? "";
    this.area.setSelectionRange(0, 0);
    this.id = versionId(kind, this.value);
    store.set({ [kind]: this.id });

    this.area.onbeforeinput = () => {
      if (this.area.selectionEnd - this.area.selectionStart >= LARGE_CUT) this.keep();
    };
    this.area.oninput = () => this.changed();
    this.list.onchange = () => this.replace(this.find(this.list.value).content);
  }

  get value() {
    return this.area.value;
  }

  find(id) {
    return this.examples.get(id) ?? store.get(id);
  }

  // The present version will stay in the list.
  keep() {
    this.draft = null;
  }

  replace(content) {
    this.keep();
    this.area.value = content;
    this.changed();
    this.keep();
  }

  // Stores the present version, and returns whether it was new. Another tab may have dropped it.
  save() {
    if (this.find(this.id)) return false;
    store.put({ kind: this.kind, id: this.id, made: Date.now(), content: this.value });
    return true;
  }

  changed() {
    const old = this.draft;
    this.id = versionId(this.kind, this.value);
    if (this.id === old) return;
    this.draft = this.save() ? this.id : null;
    store.set({ [this.kind]: this.id });
    const isLastStored = store.isRefused(this.id) && !store.isRefused(old);
    const isInUse = store.all("experiment").some(experiment => experiment.text === old);
    if (old && !isLastStored && !isInUse) store.drop(old);
    this.onChange();
  }

  // `nameOf` gives a few words by which to know a version.
  showList(nameOf) {
    const examples = [...this.examples].map(([id, { name }]) => [id, name]);
    const versions = store.all(this.kind)
      .filter(({ id, content }) => !this.examples.has(id) && (content.trim() || id === this.id))
      .map(({ id, made, content }, place) =>
        [id, `yours ${place + 1}: ${nameOf(content)} (${new Date(made).toLocaleString("en", WHEN)})`]);
    fillSelect(this.list, [...examples, ...versions], this.id);
  }
}

// Keeps the records in localStorage, each under a key of its own, so that tabs can share them.
// What storage refuses goes into the tab's history entry, which lasts until the tab is closed.
import { isRecord } from "./records.js";

const PREFIX = "charrnn-class:", SETTINGS = `${PREFIX}settings`;
const HISTORY_PAUSE = 400; // milliseconds. Safari allows 100 writes in 30 seconds.

const records = new Map();
const refused = new Set(); // the ids of the records that storage does not have
let historyTimer = null, isInFile = false;

// Even to name `localStorage` throws, where the browser blocks it.
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}
const storedKeys = () =>
  attempt(() => Object.keys(localStorage).filter(key => key.startsWith(PREFIX))) ?? [];

function read(key) {
  const record = attempt(() => JSON.parse(localStorage.getItem(key)));
  if (isRecord(record)) records.set(record.id, record);
  else if (!refused.has(key.slice(PREFIX.length))) records.delete(key.slice(PREFIX.length));
}

function updateHistory() {
  if (historyTimer || !(refused.size || history.state)) return;
  historyTimer = setTimeout(() => {
    historyTimer = null;
    const state = refused.size ? { settings, records: [...refused].map(get) } : null;
    attempt(() => history.replaceState(state, ""));
  }, HISTORY_PAUSE);
}

export const get = id => records.get(id);
export const isRefused = id => refused.has(id);
export const hasRefused = () => refused.size > 0;
export const markAsInFile = () => (isInFile = true);

// Returns the records of this kind, or of every kind, oldest first.
export const all = kind => [...records.values()]
  .filter(record => !kind || record.kind === kind)
  .sort((a, b) => a.made - b.made);

export function put(record) {
  records.set(record.id, record);
  try {
    localStorage.setItem(PREFIX + record.id, JSON.stringify(record));
    refused.delete(record.id);
  } catch {
    refused.add(record.id);
    isInFile = false;
  }
  updateHistory();
}

export function drop(id) {
  records.delete(id);
  refused.delete(id);
  attempt(() => localStorage.removeItem(PREFIX + id));
  updateHistory();
}

// Each tab has its own settings. A new tab starts with those that were changed last.
export const settings = {
  ...(attempt(() => JSON.parse(sessionStorage.getItem(SETTINGS))) ?? history.state?.settings ??
    attempt(() => JSON.parse(localStorage.getItem(SETTINGS)))),
};

export function set(changes) {
  Object.assign(settings, changes);
  attempt(() => sessionStorage.setItem(SETTINGS, JSON.stringify(settings)));
  attempt(() => localStorage.setItem(SETTINGS, JSON.stringify(settings)));
  updateHistory();
}

export function clear() {
  for (const key of storedKeys()) localStorage.removeItem(key);
  attempt(() => sessionStorage.removeItem(SETTINGS));
  refused.clear();
  history.replaceState(null, "");
}

export function onOtherTab(listener) {
  addEventListener("storage", ({ key }) => {
    if (key === null) return all().forEach(put); // Another page of this site emptied the storage.
    if (!key.startsWith(PREFIX) || key === SETTINGS) return;
    read(key);
    listener();
  });
}

addEventListener("beforeunload", event => refused.size && !isInFile && event.preventDefault());
storedKeys().forEach(read);
history.state?.records?.filter(isRecord).forEach(put);

// Saves the student's work in one JSON file, and adds such a file's work to what is here.
import { isRecord, lastStep } from "./records.js";
import * as store from "./store.js";

const FORMAT = "charrnn lesson", VERSION = 1;
const MAX_MEGABYTES = 50, MAX_RECORDS = 2000;
export const FILE_NAME = "charrnn-lesson.json";

export function saveFile(boxes) {
  const work = { format: FORMAT, version: VERSION, ...boxes, records: store.all() };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify(work)], { type: "application/json" }));
  link.download = FILE_NAME;
  link.click();
  store.markAsInFile();
}

// Returns the work in a file, or throws the reason why it has none. It changes nothing.
export async function readFile(file) {
  if (file.size > MAX_MEGABYTES * 1e6) throw new Error(`It has over ${MAX_MEGABYTES} MB.`);
  const text = await file.text();
  let work;
  try {
    work = JSON.parse(text);
  } catch {
    if (text.includes(FORMAT)) throw new Error("It is damaged or cut short.");
  }
  if (work?.format !== FORMAT) {
    throw new Error("It is not from “Save to a file”. To train on a text, paste that into box 1.");
  }
  if (work.version > VERSION) throw new Error("It is from a newer version of this page.");
  const hasBoxes = typeof work.text === "string" && typeof work.cell === "string";
  if (!hasBoxes || !Array.isArray(work.records) || !work.records.every(isRecord)) {
    throw new Error("It is damaged, or was changed by another program.");
  }
  if (work.records.length > MAX_RECORDS) throw new Error(`It has over ${MAX_RECORDS} runs and versions.`);
  return work;
}

// Adds the records that are not here yet, and returns how many of them are runs.
export function addRecords(records) {
  let runs = 0;
  for (const record of records) {
    const here = store.get(record.id);
    if (!here || (record.kind === "run" && lastStep(record) > lastStep(here))) {
      store.put(record);
      runs += record.kind === "run";
    } else if (here.isRemoved && !record.isRemoved) {
      store.put({ ...here, isRemoved: false });
    }
  }
  return runs;
}

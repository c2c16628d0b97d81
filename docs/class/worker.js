// Runs Python on its own thread, so that the page stays responsive while a model trains.
import { loadPyodide } from "./pyodide/pyodide.js";
import createPyodideModule from "./pyodide/pyodide.asm.js";

const report = words => postMessage({ kind: "crash", words });
const crash = error => report(`Python has stopped: ${String(error).trim().split("\n").at(-1)}.`);

// Pyodide's own downloads come through here too, since it does not report their failure.
const plainFetch = fetch;
self.fetch = async (address, options) => {
  try {
    const response = await plainFetch(address, options);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return new Response(await response.arrayBuffer());
  } catch (error) {
    report(`The download of ${String(address).split("/").at(-1)} failed (${error.message}).`);
    throw error;
  }
};

// Streaming fails on a host that does not know the type of a .wasm file. Pyodide would then wait
// for ever, as it does after any failure here.
WebAssembly.instantiateStreaming = async (response, imports) => {
  try {
    return await WebAssembly.instantiate(await (await response).arrayBuffer(), imports);
  } catch (error) {
    crash(error);
    throw error;
  }
};

// No message arrives while Python runs, and shared memory needs headers that a static host does
// not send. So the page lends each request a blob's URL, and revokes it to say "stop".
let permit;
function isStopped() {
  const request = new XMLHttpRequest();
  request.open("GET", permit, false);
  try {
    request.send();
    return request.status !== 200;
  } catch {
    return true;
  }
}

async function start() {
  const { wheels } = await (await fetch("setup.json")).json();
  const [python, source, ...archives] = await Promise.all([
    loadPyodide({ indexURL: new URL("pyodide/", location).href, createPyodideModule }),
    fetch("lesson.txt").then(response => response.text()),
    ...wheels.map(async name => (await fetch(name)).arrayBuffer()),
  ]);
  const extractDir = python.runPython("import site; site.getsitepackages()[0]");
  for (const archive of archives) python.unpackArchive(archive, "wheel", { extractDir });
  python.runPython(source);
  const lesson = python.globals.get("Lesson")(json => postMessage(JSON.parse(json)), isStopped);
  postMessage({ kind: "ready" });
  return lesson;
}

const started = start().catch(crash);

onmessage = async ({ data }) => {
  const lesson = await started;
  if (!lesson) return;
  permit = data.permit;
  try {
    lesson.answer(JSON.stringify(data.request));
    postMessage({ kind: "done" });
  } catch (error) {
    console.error(error);
    crash(error);
  }
};

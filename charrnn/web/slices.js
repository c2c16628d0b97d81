// Long jobs run in slices, so that the page can answer a key between any two.

const SLICE = 16;  // milliseconds of work, before the browser has its turn
const running = new Map();
const setBusy = (isBusy, ...ids) => ids.forEach(id => byId(id).setAttribute("aria-busy", isBusy));

/** Runs a generator in place of the last job of its kind. It may yield a time to wait. */
async function run(kind, job, onError = () => {}) {
  running.set(kind, job);
  try {
    for (let until = performance.now() + SLICE; running.get(kind) === job;) {
      const { done, value } = job.next();
      if (done) break;
      if (value > 0 || performance.now() > until) {
        await new Promise(resume => setTimeout(resume, value > 0 ? value : 0));
        until = performance.now() + SLICE;
      }
    }
  } catch (error) {
    byId("warning").textContent = error.message;
    onError();
  }
}

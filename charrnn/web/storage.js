// A person's work stays in their browser, under the digest of the model's weights. Each tab has its
// own copy to reload, and a new tab starts from the latest.

const STORAGE_KEY = `charrnn ${VIEW.digest}`;

function storedWork() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? localStorage.getItem(STORAGE_KEY)) ?? {};
  } catch {
    return {};
  }
}

function storeWork(work) {
  try {
    for (const storage of [sessionStorage, localStorage]) storage.setItem(STORAGE_KEY, JSON.stringify(work));
    byId("storage").textContent = "Your text is saved in this browser, until you delete it from the box.";
  } catch {  // Storage is blocked, or full.
    byId("storage").textContent = "This browser cannot save your text, so copy it before you reload or leave.";
  }
}

// The page of a model that was trained with --classify-only.

const promptBox = byId("prompt");

promptBox.oninput = () => {
  storeWork({ prompt: promptBox.value });
  run("labelling", labelling(promptBox.value));
};
byId("about").textContent = VIEW.about;
Object.assign(promptBox, { value: storedWork().prompt ?? "", readOnly: false, placeholder: "" });
promptBox.oninput();

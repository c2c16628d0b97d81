// The page of a model that was trained with --classify-only.

byId("prompt").oninput = () => {
  const classes = classify(byId("prompt").value);
  byId("unclassified").hidden = classes.length > 0;
  drawBars(byId("classes"), classes.slice(0, 5).map(({ label, probability }) => [label, probability]));
};
byId("prompt").oninput();

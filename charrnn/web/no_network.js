// This model was trained with --classify-only.

function refuse() {
  throw new TypeError("This model was trained with --classify-only, so it can only classify.");
}

export { refuse as sample, refuse as next, refuse as score };

// Looking back: earlier places where the text ended as it does now vote for what followed them.

const LOOKBACK = MODEL.lookback;  // null, or the numbers that define the votes

/** [{ id, distance, group }] after these ids. `group` is the class. The id 0 takes no part. */
function findVotes(ids) {
  const { characters, recent, lengths, nearest } = LOOKBACK, here = ids.length - 1, votes = [];
  const atLeast = lengths.map(() => 0);  // the nearer matches in each class or a later one
  for (let distance = 1; distance <= Math.min(characters, ids.length); distance++) {
    const place = here - distance, id = ids[place + 1];
    if (distance <= recent) votes.push({ id, distance, group: 0 });
    const most = Math.min(lengths.at(-1), characters - distance + 1, place + 1);
    let length = 0;
    while (length < most && ids[here - length] && ids[here - length] === ids[place - length]) length++;
    if (!length) continue;
    const group = lengths.filter(least => least <= length).length - 1;
    if (atLeast[group] < nearest) votes.push({ id, distance, group });
    for (let k = 1; k <= group; k++) atLeast[k]++;
  }
  return votes.filter(vote => vote.id);
}

/** For each symbol with votes: what its logit gains, and what the rules of a temperature ask. */
function countVotes(ids, logits, gates) {
  const { lengths, fading, largestPower } = LOOKBACK, candidates = new Map();
  for (const { id, distance, group } of findVotes(ids)) {
    if (!candidates.has(id)) candidates.set(id, { id, boost: 0, copy: 0, isRepeat: false });
    const candidate = candidates.get(id), weight = 1 / Math.sqrt(1 + distance / fading);
    candidate.boost += weight * gates[group];
    candidate.copy += weight * Math.exp(Math.min(gates[lengths.length + group], largestPower));
    candidate.isRepeat ||= group === lengths.length - 1;
  }
  return [...candidates.values()].map(({ id, boost, copy, isRepeat }) => {
    const inverse = Math.exp(-Math.max(logits[id] + boost, -largestPower));
    return { id, gain: boost + Math.log(1 + copy * inverse), isRepeat };
  });
}

/** From 0 to 1: how far the rules for a temperature below 1 have set in. */
function strengthAt(temperature) {
  return LOOKBACK && temperature > 0 && temperature < 1 ? Math.min(1, (1 - temperature) / (1 - LOOKBACK.fullStrength)) : 0;
}

/** A temperature below 1 does not sharpen the votes, and long repeats count for less. */
function tempered(logits, candidates, temperature) {
  const strength = strengthAt(temperature), changed = logits.slice();
  for (const { id, gain, isRepeat } of strength ? candidates : []) {
    const kept = temperature * gain;
    changed[id] += kept - (isRepeat ? strength * (kept + LOOKBACK.penalty) : 0) - gain;
  }
  return changed;
}

// Short forms of names, for boxes of a fixed width.

const MOST_LETTERS = 21;
const EXCERPT_LETTERS = 11;
const LETTERS_BEFORE_DIFFERENCE = 7;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return [...groups.values()];
}

/** `start`, and as much of the end of `name` as fits after it. The end of a name says the most. */
function shortened(name, start = "") {
  const letters = [...name];
  if (letters.length <= MOST_LETTERS) return name;
  return `${start}…${letters.slice([...start].length + 1 - MOST_LETTERS).join("")}`;
}

/** For each of several distinct names, the letters around the first place where they differ. */
function excerpts(names) {
  const spelled = names.map((name) => [...name]);
  let common = 0;
  while (spelled.every((letters) => letters[common] === spelled[0][common])) common++;
  const scope = spelled[0].slice(0, common).lastIndexOf("/") + 1;
  const from = Math.max(scope, common - LETTERS_BEFORE_DIFFERENCE);
  return spelled.map((letters) => (from > 0 ? "…" : "") + letters.slice(from, from + EXCERPT_LETTERS).join(""));
}

/** A map from each name to a label that fits a box, and that no other of `names` has. */
function distinctLabels(names) {
  const labels = new Map(names.map((name) => [name, shortened(name)]));
  const clashes = () => groupBy(labels.keys(), (name) => labels.get(name)).filter((group) => group.length > 1);
  // Each round tells apart what the last left alike, such as the layers within one block.
  for (let round = 0; round < 3; round++) {
    for (const group of clashes()) {
      excerpts(group).forEach((excerpt, i) => labels.set(group[i], shortened(group[i], excerpt)));
    }
  }
  clashes().flat().forEach((name, i) => labels.set(name, shortened(name, `#${i + 1} `)));
  return labels;
}

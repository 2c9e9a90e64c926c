// Small graphs as SVG. Names only ever become text nodes.

const BOX = { width: 142, height: 36, across: 150, down: 58 };
const MOST_MARKED = 12;
const MOST_CONTEXT = 6;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** The boxes for `marked` nodes, and for some of their inputs as `lookUp` finds them. */
function withContext(marked, lookUp) {
  const boxes = new Map(marked.map((box) => [box.name, box]));
  for (const input of marked.flatMap((box) => box.inputs ?? [])) {
    const name = nodeOf(input);
    if (boxes.has(name) || boxes.size >= marked.length + MOST_CONTEXT) continue;
    boxes.set(name, { op: "", ...lookUp(name), name, mark: "context" });
  }
  return boxes;
}

function edgesOf(boxes) {
  return [...boxes.values()].flatMap((to) =>
    [...new Set(to.inputs)]
      .map((input) => ({ from: boxes.get(nodeOf(input)), to, control: input.startsWith("^") }))
      .filter(({ from }) => from && from !== to),
  );
}

/** Rows of boxes, last first, with each box just above its first reader. */
function arrange(boxes, edges) {
  const rows = [];
  let waiting = [...boxes.values()];
  while (waiting.length > 0) {
    const isRead = (box) => edges.some(({ from, to }) => from === box && waiting.includes(to));
    const ready = waiting.filter((box) => !isRead(box));
    // In a loop, every box has a reader.
    const row = ready.length > 0 ? ready.slice(0, 5) : waiting.slice(-1);
    const place = (box) => {
      const edge = edges.findIndex(({ from }) => from === box);
      return edge < 0 ? Infinity : (edges[edge].to.column ?? 0) * edges.length + edge;
    };
    row.sort((a, b) => place(a) - place(b) || 0);
    row.forEach((box, i) => (box.column = i - (row.length - 1) / 2));
    rows.push(row);
    waiting = waiting.filter((box) => !row.includes(box));
  }
  return rows;
}

/** Moves a row sideways, to lie above its readers as far as there is room. */
function slide(row, edges, columns) {
  const pulls = edges.filter(({ from }) => row.includes(from)).map(({ from, to }) => to.column - from.column);
  const pull = pulls.reduce((sum, each) => sum + each, 0) / (pulls.length || 1);
  const room = (columns - row.length) / 2;
  for (const box of row) box.column += Math.max(-room, Math.min(room, pull));
}

function drawBox({ name, op, mark, x, y }, labels) {
  return svg(
    "g",
    { class: `node ${mark}`, transform: `translate(${x} ${y})` },
    svg("title", {}, `${name} (${op})`),
    svg("rect", { x: -BOX.width / 2, width: BOX.width, height: BOX.height, rx: 5 }),
    svg("text", { class: "op", y: 15 }, labels.get(op)),
    svg("text", { y: 29 }, labels.get(name)),
  );
}

function drawEdge({ from, to, control }) {
  const top = from.y + BOX.height;
  const middle = (top + to.y) / 2;
  // An edge that skips a row swings out, to clear the boxes in between.
  const swing = to.y - from.y > BOX.down && from.x === to.x ? BOX.width * 0.75 : 0;
  const d = `M${from.x} ${top} C${from.x + swing} ${middle} ${to.x + swing} ${middle} ${to.x} ${to.y}`;
  return svg("path", { class: control ? "edge control" : "edge", d });
}

/** Data flows downwards. `hidden` counts the nodes that were left out. */
function drawGraph({ caption, boxes, hidden }, labels) {
  const edges = edgesOf(boxes);
  const rows = arrange(boxes, edges).reverse();
  const columns = Math.max(1.5, ...rows.map((row) => row.length));
  const width = columns * BOX.across;
  for (const row of [...rows].reverse()) slide(row, edges, columns);
  const height = Math.max(0, (rows.length - 1) * BOX.down + BOX.height) + 4;
  rows.forEach((row, i) => {
    for (const box of row) Object.assign(box, { x: width / 2 + box.column * BOX.across, y: i * BOX.down + 2 });
  });
  const size = { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": caption };
  const remainder = hidden > 0 ? `and ${hidden.toLocaleString("en")} more` : "";
  return html(
    "figure",
    {},
    html("figcaption", {}, caption),
    svg("svg", size, ...edges.map(drawEdge), ...[...boxes.values()].map((box) => drawBox(box, labels))),
    html("p", { class: "quiet" }, remainder),
  );
}

/**
 * A figure for each view that has nodes, with the same label for a node in all of them.
 * A view's `marked` holds nodes, each with a `mark` that colours it.
 */
function drawGraphs(...views) {
  const graphs = views
    .filter(({ marked }) => marked.length > 0)
    .map(({ caption, marked, lookUp }) => ({
      caption,
      boxes: withContext(marked.slice(0, MOST_MARKED), lookUp),
      hidden: marked.length - MOST_MARKED,
    }));
  const labels = distinctLabels(graphs.flatMap(({ boxes }) => [...boxes.values()].flatMap(({ name, op }) => [name, op])));
  return graphs.map((graph) => drawGraph(graph, labels));
}

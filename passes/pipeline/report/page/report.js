// Fills in the page. Long lists are stepped through, so its size does not grow with the graph.

const MOST_MATCHES = 30;
const MOST_ENDS = 8;

const page = JSON.parse(document.getElementById("data").textContent);
const report = { passes: [], remarks: [], notes: [], inputs: [], outputs: [], ...page.report };
const graphHistory = new GraphHistory(page.nodes ?? [], report.passes);

// Protobuf's JSON gives 64-bit numbers as strings, and leaves out zeros.
const number = (value) => Number(value ?? 0);
const count = (value) => number(value).toLocaleString("en");
const counted = (value, noun) => `${count(value)} ${noun}${number(value) === 1 ? "" : "s"}`;
const seconds = (value = 0) => (value < 1 ? `${(value * 1e3).toFixed(2)} ms` : `${value.toFixed(2)} s`);

function bytes(value) {
  const unit = Math.min(3, Math.floor(Math.log2(number(value) || 1) / 10));
  return `${(number(value) / 1024 ** unit).toFixed(unit > 0 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][unit]}`;
}

const show = (id, ...children) => document.getElementById(id).replaceChildren(...children);
const quiet = (text) => html("span", { class: "quiet" }, text);
const line = (label, text) => (text ? html("p", {}, html("strong", {}, label), text) : "");
const word = (text) => html("span", { class: "word" }, text);
const key = (mark, text = mark) => html("span", { class: `key ${mark}` }, `■ ${text}`);
const marked = (nodes, mark) => nodes.map((node) => ({ ...node, mark }));
const bar = (share, kind = "") => html("div", { class: `bar ${kind}`, style: `width: ${100 * share || 0}%` });

function table(headings, rows) {
  const tableRow = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  const lines = [tableRow("th", headings), ...rows.map((row) => tableRow("td", row))];
  return html("div", { class: "card scrolls" }, html("table", {}, ...lines));
}

/** A card that shows `items` one at a time. */
function steppedCard(title, items, draw) {
  const body = html("div", {});
  const stepper = html("div", { class: "stepper" });
  const back = html("button", { "aria-label": "Previous" }, "‹");
  const position = quiet("");
  const forward = html("button", { "aria-label": "Next" }, "›");
  const go = (index) => {
    body.replaceChildren(...draw(items[index]));
    position.textContent = `${count(index + 1)} of ${count(items.length)}`;
    back.onclick = () => go((index + items.length - 1) % items.length);
    forward.onclick = () => go((index + 1) % items.length);
  };
  go(0);
  if (items.length > 1) stepper.append(back, position, forward);
  return html("div", { class: "card" }, html("div", { class: "heading" }, html("h3", {}, ...title), stepper), body);
}

function drawRewrite({ node, added, removed, changed, time, function: functionName }) {
  const side = (caption, nodes, at) => {
    // The node that the rewrite is about must be among those drawn.
    nodes.sort((a, b) => (b.name === node) - (a.name === node));
    return { caption, marked: nodes, lookUp: (name) => graphHistory.nodeAt(qualified(name, functionName), at) };
  };
  const before = [...marked(changed.map((change) => change.before), "changed"), ...marked(removed, "removed")];
  const after = [...marked(changed.map((change) => change.after), "changed"), ...marked(added, "added")];
  const attributes = [...new Set(changed.flatMap((change) => change.attributes ?? []))];
  const facts = [node && `at ${node}`, functionName && `in ${functionName}`, attributes.length > 0 && `attributes changed: ${attributes.join(", ")}`];
  return [
    html("p", { class: "quiet" }, facts.filter(Boolean).join("; ")),
    html("div", { class: "sides" }, ...drawGraphs(side("Before", before, time - 1), side("After", after, time))),
  ];
}

function rewriteCard(rewrites) {
  const [{ rule, pass }] = rewrites;
  return steppedCard([word(rule ?? ""), " ", quiet("in "), word(quiet(pass))], rewrites, drawRewrite);
}

function drawRemark(remark) {
  const lookUp = (name) => graphHistory.nodeAt(qualified(name, remark.function), Infinity);
  const box = (name, op, mark) => ({ op, ...lookUp(name), name, mark });
  const blocked = remark.blocker && remark.blocker !== remark.node;
  const boxes = [box(remark.node, remark.op, remark.blocker === remark.node ? "blocker" : "subject")];
  if (blocked) boxes.push(box(remark.blocker, remark.blocker_op, "blocker"));
  const words = html(
    "div",
    { class: "words" },
    line("Node: ", `${remark.node} (${remark.op})${remark.function ? ` in ${remark.function}` : ""}`),
    blocked ? line("Blocked by: ", `${remark.blocker} (${remark.blocker_op})`) : "",
    line("Why: ", remark.message),
    line("What to do: ", remark.advice),
  );
  return [html("div", { class: "sides" }, words, ...drawGraphs({ caption: "In the result", marked: boxes, lookUp }))];
}

function remarkCard(remarks) {
  const batchNorms = remarks.filter((remark) => remark.is_batch_norm).length;
  const kinds = [[batchNorms, "batch norm"], [remarks.length - batchNorms, "scaling"]];
  const total = kinds.filter(([n]) => n > 0).map(([n, noun]) => counted(n, noun)).join(" and ");
  return steppedCard([String(remarks[0].reason), " ", quiet(total)], remarks, drawRemark);
}

/** Sums that lack some nodes cannot be compared, since the two may lack different ones. */
function workFigures(before, after) {
  if (!before?.activation_bytes || number(before.nodes_left_out) + number(after.nodes_left_out) > 0) return [];
  const short = (value) => number(value).toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
  return [
    [`${short(before.multiply_adds)} → ${short(after.multiply_adds)}`, "multiply-adds"],
    [`${bytes(before.activation_bytes)} → ${bytes(after.activation_bytes)}`, "activations"],
  ];
}

function showHeadline() {
  const { before, after } = report;
  const folded = number(report.batch_norms_folded);
  const batchNorms = folded + number(report.batch_norms_left);
  const figures = [
    ...(batchNorms > 0 ? [[`${count(folded)} of ${count(batchNorms)}`, "batch norms folded"]] : []),
    [`${count(before.size.nodes)} → ${count(after.size.nodes)}`, "nodes"],
    [`${bytes(before.model_bytes)} → ${bytes(after.model_bytes)}`, "model size"],
    ...workFigures(before.work, after.work),
    [seconds(report.seconds), "to optimize"],
  ];
  document.title = `${page.model}: graphfold report`;
  show("model", page.model);
  show("origin", `graphfold ${report.graphfold_version} (${report.simd_target})`);
  show("figures", ...figures.map(([figure, label]) => html("div", { class: "card" }, html("strong", {}, figure), quiet(label))));
  const notes = [...report.notes];
  for (const pass of report.passes) {
    if (pass.changes_values) notes.push(`${pass.name} may change the values of the outputs.`);
    if (pass.ignored_error) notes.push(`Ignored error in ${pass.name}: ${pass.ignored_error}`);
  }
  show("notes", ...notes.map((note) => html("li", {}, note)));
}

/** The inputs and outputs in force, whether they were given or assumed. */
function showEnds() {
  const list = (label, names) => {
    const first = line(label, names.slice(0, MOST_ENDS).join(", "));
    const rest = names.slice(MOST_ENDS);
    if (rest.length === 0) return [first];
    return [first, html("details", {}, html("summary", {}, quiet(`and ${count(rest.length)} more`)), rest.join(", "))];
  };
  show("ends", ...list("Inputs: ", report.inputs), ...list("Outputs: ", report.outputs));
}

/** The noisiest layers come first, and those that were not measured last. */
function showInt8() {
  if (!report.quantization) return;
  const { layers = [], sqnr_db: total, is_guess: isGuess, test_samples: samples, requirement } = report.quantization;
  const decibels = (value) => (value === undefined ? "" : `${value.toFixed(1)} dB`);
  const noise = (layer) => 10 ** (-(layer.sqnr_db ?? Infinity) / 10);
  const sorted = [...layers].sort((a, b) => noise(b) - noise(a));
  const rows = sorted.map((layer) => [
    layer.node, layer.is_int8 ? "int8" : `float: ${layer.reason}`, decibels(layer.sqnr_db),
    bar(noise(layer) / noise(sorted[0]), layer.is_int8 ? "" : "before"),
  ]);
  const inInt8 = layers.filter((layer) => layer.is_int8).length;
  const basis = isGuess ? "a guess" : `on ${counted(samples, "sample")} that set no range`;
  show(
    "int8",
    html("h2", {}, `int8: ${count(inInt8)} of ${counted(layers.length, "layer")}`),
    line("Signal over noise: ", total === undefined ? "" : `${decibels(total)}, ${basis}`),
    inInt8 > 0 ? html("p", {}, requirement) : "",
    table(["Layer", "Runs in", "Alone", "Noise"], rows),
  );
}

function showVerification() {
  const { verification } = report;
  if (!verification) return;
  const short = (value) => String(Number(number(value).toPrecision(3)));
  const decibels = (value) => (Number.isFinite(number(value)) ? `${number(value).toFixed(1)} dB` : "no noise");
  const rows = verification.outputs.map((output) => [
    output.name, short(output.largest_error), short(output.largest_value), decibels(output.sqnr_db),
  ]);
  const samples = counted(verification.samples, verification.seeded ? "seeded sample" : "sample");
  show(
    "verification",
    html("h2", {}, "Verified"),
    html("p", {}, `The outputs agree on ${samples}, in graphfold's runtime. `, quiet(verification.criterion)),
    table(["Output", "Largest error", "Largest value", "Signal over noise"], rows),
  );
}

function showPasses() {
  const longest = Math.max(...report.passes.map((pass) => pass.seconds ?? 0));
  const rows = report.passes.map((pass) => [
    pass.name, count(pass.rewrites), count(pass.after?.nodes), seconds(pass.seconds), bar(pass.seconds / longest),
  ]);
  show("passes", html("h2", {}, "Passes"), table(["Pass", "Rewrites", "Nodes", "Time", ""], rows));
}

function showOps() {
  const counts = (summary) => new Map((summary.op_counts ?? []).map((entry) => [entry.op, number(entry.count)]));
  const [before, after] = [counts(report.before), counts(report.after)];
  const ops = [...new Set([...before.keys(), ...after.keys()])].map((op) => [op, before.get(op) ?? 0, after.get(op) ?? 0]);
  ops.sort((a, b) => Math.max(b[1], b[2]) - Math.max(a[1], a[2]));
  const most = Math.max(ops[0]?.[1], ops[0]?.[2]);
  const rows = ops.map(([op, was, now]) => [
    op, count(was), count(now), html("div", {}, bar(was / most, "before"), bar(now / most)),
  ]);
  show("ops", html("h2", {}, "Ops"), table(["Op", "Before", "After", ""], rows));
}

function showChanges() {
  const bySize = (a, b) => b.length - a.length;
  const remarks = groupBy(report.remarks, (remark) => remark.reason).sort(bySize);
  if (remarks.length > 0) {
    const title = html("h2", {}, "Not folded", key("subject", "left in place"), key("blocker", "in the way"));
    show("remarks", title, ...remarks.map(remarkCard));
  }
  // A rewrite of the function library, or of the order of the nodes, has nothing to draw.
  const isDrawable = ({ added, removed, changed }) => added.length + removed.length + changed.length > 0;
  const kinds = groupBy(graphHistory.rewrites.filter(isDrawable), ({ pass, rule }) => `${pass} ${rule}`);
  const undrawn = groupBy(graphHistory.rewrites.filter((rewrite) => !isDrawable(rewrite)), ({ rule }) => rule);
  const others = undrawn.map((group) => `${group[0].rule} (${count(group.length)})`).join(", ");
  // Folds are what the reader came for.
  const isFold = ([{ rule }]) => /fold_(into|affine|batch)/.test(rule);
  kinds.sort((a, b) => isFold(b) - isFold(a));
  const title = html("h2", {}, "Rewrites", key("removed"), key("added"), key("changed"));
  const idle = report.passes.some((pass) => number(pass.rewrites) > 0) ? "" : quiet("Nothing changed.");
  show("rewrites", title, ...kinds.map(rewriteCard), line("With no node to draw: ", others), idle);
}

/** A line about one node, which opens to show its remarks and rewrites. */
function matchCard(name, open) {
  const remarks = report.remarks.filter((remark) =>
    [remark.node, remark.blocker].some((each) => qualified(each, remark.function) === name));
  const rewrites = graphHistory.rewritesOf(name);
  const op = graphHistory.states.get(name).findLast((state) => state.node)?.node.op ?? "";
  const facts = [op, graphHistory.fateOf(name), ...new Set(remarks.map((remark) => remark.reason))];
  const summary = html("summary", {}, html("strong", {}, name), " ", quiet(facts.join(", ")));
  const card = html("details", { class: "card" }, summary);
  const unfold = () => {
    const cards = [
      ...groupBy(remarks, (remark) => remark.reason).map(remarkCard),
      ...groupBy(rewrites, ({ pass, rule }) => `${pass} ${rule}`).map(rewriteCard),
    ];
    card.replaceChildren(summary, ...(cards.length > 0 ? cards : [html("p", {}, "No pass touched it.")]));
  };
  if (open) unfold();
  else card.addEventListener("toggle", unfold, { once: true });
  card.open = open;
  return card;
}

function showMatches(text) {
  const query = nodeOf(text.trim());
  if (query === "") return show("matches");
  const lowered = query.toLowerCase();
  const names = [...graphHistory.states.keys()].filter((name) => name !== query && name.toLowerCase().includes(lowered));
  if (graphHistory.states.has(query)) names.unshift(query);
  const rest = names.length > MOST_MATCHES ? quiet(` (the first ${MOST_MATCHES} are shown)`) : "";
  const cards = names.slice(0, MOST_MATCHES).map((name) => matchCard(name, name === query || names.length === 1));
  show("matches", html("h2", {}, `${counted(names.length, "node")} found`, rest), ...cards);
}

showHeadline();
showEnds();
showInt8();
showVerification();
showChanges();
showPasses();
showOps();

// report.html#node=NAME links to a node.
const search = document.getElementById("search");
search.addEventListener("input", () => showMatches(search.value));
search.value = new URLSearchParams(location.hash.slice(1)).get("node") ?? "";
showMatches(search.value);

// The graph at every moment of the pipeline, from the original and the report's rewrites.

/** "a" for "a", "a:1" and "^a". */
function nodeOf(input) {
  return input.replace(/^\^|:\d+$/g, "");
}

/** What the page calls a node. A function's nodes are not the main graph's, whatever their names. */
function qualified(name, functionName) {
  return functionName ? `${name} in ${functionName}` : name;
}

class GraphHistory {
  constructor(nodes, passes) {
    /** Each rewrite in order, with its pass and its place in this list as `time`. */
    this.rewrites = [];
    /** For each name, the states that it went through; null once it is gone. */
    this.states = new Map(nodes.map((node) => [node.name, [{ time: -1, node }]]));
    for (const pass of passes) {
      for (const rewrite of pass.diff ?? []) {
        const time = this.rewrites.length;
        const { added = [], removed = [], changed = [] } = rewrite;
        this.rewrites.push({ ...rewrite, added, removed, changed, pass: pass.name, time });
        const nameOf = (node) => qualified(node.name, rewrite.function);
        for (const node of [...removed, ...changed.map(({ before }) => before)]) {
          // The page knows a function's nodes only from its rewrites.
          if (!this.states.has(nameOf(node))) this.record(nameOf(node), -1, node);
          this.record(nameOf(node), time, null);
        }
        for (const node of [...changed.map(({ after }) => after), ...added]) this.record(nameOf(node), time, node);
      }
    }
  }

  record(name, time, node) {
    if (!this.states.has(name)) this.states.set(name, []);
    const states = this.states.get(name);
    if (states.at(-1)?.time === time) states.pop();
    states.push({ time, node });
  }

  /** The node of that name once the rewrite at `time` is done, if there is one. */
  nodeAt(name, time) {
    return this.states.get(name)?.findLast((state) => state.time <= time)?.node ?? null;
  }

  /** The rewrites that touched a node of that name. */
  rewritesOf(name) {
    return this.states.get(name).filter(({ time }) => time >= 0).map(({ time }) => this.rewrites[time]);
  }

  /** "added", "removed", "changed" or "unchanged", from first to last. */
  fateOf(name) {
    const states = this.states.get(name);
    if (!states.at(-1).node) return "removed";
    if (states[0].time >= 0) return "added";
    return states.length > 1 ? "changed" : "unchanged";
  }
}

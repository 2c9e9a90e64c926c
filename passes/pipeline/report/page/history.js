// The graph at every moment of the pipeline, from the original and the report's rewrites.

/** "a" for "a", "a:1" and "^a". */
function nodeOf(input) {
  return input.replace(/^\^|:\d+$/g, "");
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
        for (const node of removed) this.record(node.name, time, null);
        for (const { before } of changed) this.record(before.name, time, null);
        for (const { after } of changed) this.record(after.name, time, after);
        for (const node of added) this.record(node.name, time, node);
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

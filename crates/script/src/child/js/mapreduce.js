/**
 * Calls a script's `mapper`, or its `reducer`.
 *
 * @param {Core} core
 * @param {{kind: string, args: any, inputs: string[]}} job
 * @returns {{phase: () => Promise<string>, flush?: () => void}} `phase` gives the output as JSON.
 */
({ call, json }, job) => {
  const BUFFER_CHARS = 2 << 20,
    VALUE_CHARS = 8,
    KEY_CHARS = 32,
    COMBINE_ABOVE = 1000;
  const { parse } = JSON,
    text = String;
  const combines = () => typeof combiner === "function";

  if (job.kind === "map") {
    /** Values are kept as JSON, so that changing an object after emitting it changes nothing. @type {Map<string, string[]>} */
    const buffer = new Map();
    let chars = 0;
    const flush = () => {
      const groups = [];
      for (const [key, emitted] of buffer) {
        let values = `[${emitted.join()}]`;
        if (emitted.length > 1 && combines()) values = `[${json(combine(key, parse(values)))}]`;
        groups.push({ key, part: 0, values });
      }
      if (groups.length) call("emit", [], json(groups));
      // Only now, so that a script that catches a failure above loses no pair.
      buffer.clear();
      chars = 0;
    };
    const emit = (key, value) => {
      key = text(key);
      const values = buffer.get(key),
        encoded = json(value);
      if (values) values.push(encoded);
      else buffer.set(key, [encoded]);
      chars += encoded.length + (values ? VALUE_CHARS : KEY_CHARS + key.length);
      if (chars > BUFFER_CHARS) flush();
    };
    globalThis.emit = emit;
    const phase = async () => {
      if (typeof mapper !== "function") throw new Error("the script defines no function mapper(files, emit)");
      await mapper(job.inputs, emit);
      flush();
      return "null";
    };
    return { phase, flush };
  }

  /** @type {(key: string, values: unknown[]) => unknown} */
  function combine(key, values) {
    const value = combiner(key, values);
    if (value instanceof Promise) throw new TypeError("a combiner cannot be async");
    return value;
  }

  /** Each key with all of its values. @returns {Generator<[string, unknown[]]>} */
  function* keys() {
    let key,
      values = [];
    /** @type {Group[]} */
    let page = call("groups");
    for (; page.length; page = call("groups", [page.at(-1).part], page.at(-1).key)) {
      for (const group of page) {
        if (key !== undefined && key !== group.key) {
          yield [key, values];
          values = [];
        }
        key = group.key;
        if (values.length > COMBINE_ABOVE && combines()) values = [parse(json(combine(key, values)))];
        for (const value of parse(group.values)) values.push(value);
      }
    }
    if (key !== undefined) yield [key, values];
  }

  let groups;
  const isObject = typeof job.args === "object" && job.args !== null && !Array.isArray(job.args);
  job.args = Object.defineProperty(isObject ? job.args : {}, "groups", {
    get: () => (groups ??= Object.fromEntries(keys())),
    enumerable: true,
  });
  const phase = async () => {
    if (typeof reducer !== "function") throw new Error("the script defines no function reducer(key, values)");
    const fields = [];
    for (const [key, values] of keys()) {
      const reduced = reducer(key, values);
      fields.push(`${json(key)}:${json(reduced instanceof Promise ? await reduced : reduced)}`);
    }
    return `{${fields.join()}}`;
  };
  return { phase };
};

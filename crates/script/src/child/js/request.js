/**
 * The parameters of the request that a script runs for.
 *
 * @param {Asked} [request]
 */
({ query, form, body } = { query: [], form: [], body: "" }) => {
  /** @type {(pairs: Pairs, key: string) => ?string} */
  const find = (pairs, key) => pairs.find((pair) => pair[0] === key)?.[1] || null;

  /** @returns {[string, unknown][]} */
  function fields() {
    try {
      const value = JSON.parse(body);
      return typeof value === "object" && !Array.isArray(value) ? Object.entries(value) : form;
    } catch {
      return form;
    }
  }

  return {
    get: (key) => find(query, key),
    post: (key) => find(form, key) ?? find(query, key),
    /** A request cannot replace what is already there, such as `USERNAME`. */
    defineGlobals() {
      Object.assign(globalThis, { POST_data: body });
      for (const [key, value] of fields()) if (!(key in globalThis)) globalThis[key] = value;
    },
  };
};

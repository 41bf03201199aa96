// Translates what the node says. Its routes speak English, so that programs can rely on them, and the catalogue
// has each message under its English wording with {0}, {1}, … for the values.

/** Messages nest a few deep, and the values are other people's text. */
const MAX_DEPTH = 4;
const MAX_LENGTH = 2000;

/** With less fixed text than this, as in "{0} days", the first value must be a number. */
const TELLING_LENGTH = 10;

/**
 * The values for which `message` is these fixed parts with a value between each two.
 * @type {(parts: string[], message: string) => string[] | undefined}
 */
function match(parts, message) {
  const last = parts[parts.length - 1];
  if (!message.startsWith(parts[0]) || !message.endsWith(last)) return undefined;
  if (!parts[0] && parts.join("").length < TELLING_LENGTH && !/^\d/.test(message)) return undefined;
  const values = [];
  let from = parts[0].length;
  for (const part of parts.slice(1, -1)) {
    const at = message.indexOf(part, from);
    if (at < 0) return undefined;
    values.push(message.slice(from, at));
    from = at + part.length;
  }
  const end = message.length - last.length;
  values.push(message.slice(from, end));
  // A cause and its remedy are often worded apart. Only a quoted cause may take in both.
  const isWhole = (/** @type {string} */ value, /** @type {number} */ at) =>
    !value.includes("; ") || /(: |\()$/.test(parts[at]);
  return end >= from && values.every(isWhole) ? values : undefined;
}

/** @type {(words: Record<string, string>) => (message: string) => string} */
export function translator(words) {
  const patterns = Object.keys(words)
    .filter((key) => key.includes("{0}"))
    .map((key) => ({ key, parts: key.split(/\{\d\}/) }))
    // One that begins with a value would also match a whole message of which it is only the cause.
    .sort(
      (one, other) =>
        Number(!one.parts[0]) - Number(!other.parts[0]) || other.parts.join("").length - one.parts.join("").length,
    );

  /** @type {(message: string, depth: number) => string | undefined} */
  function whole(message, depth) {
    if (Object.hasOwn(words, message)) return words[message];
    for (const { key, parts } of patterns) {
      const values = match(parts, message);
      if (values) return words[key].replace(/\{(\d)\}/g, (_, at) => translate(values[at], depth + 1));
    }
    return undefined;
  }

  /** @type {(message: string, depth: number) => string} */
  function translate(message, depth) {
    if (depth > MAX_DEPTH || message.length > MAX_LENGTH) return message;
    const known = whole(message, depth);
    if (known !== undefined) return known;
    const [, head, joint, rest] = /^(.*?)(; )(.*)$/s.exec(message) ?? /^(.*?)(: )(.*)$/s.exec(message) ?? [];
    return joint ? translate(head, depth + 1) + joint + translate(rest, depth + 1) : message;
  }

  return (message) => translate(message, 0);
}

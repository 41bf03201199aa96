// Finds every text that needs a translation. `node scripts/web/keys.js ja-jp` prints those that a catalogue lacks.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const CRATES = fileURLToPath(new URL("../../crates", import.meta.url));
export const LANGUAGES = ["zh-tw", "zh-hk", "zh-cn", "ja-jp", "ko-kr"];

/** The crates whose errors can reach a page. */
const SERVICES = "model acn membership index volume drive scheduling identity replication script jobs events".split(
  " ",
);

/** Where messages are worded outside of error types. */
const PROSE = [
  /^api\/src\/(api|error|input|visitors|v1\/(?!wire)\w+|system\/params)\.rs$/,
  /^jobs\/src\/(attempt|dataset|dispatch|jobs|life|pool|reduce|report|submit|worker)\.rs$/,
  /^replication\/src\/(view|explain|plan\/shortfall)\.rs$/,
  /^scheduling\/src\/score\.rs$/,
  /^membership\/src\/(view|error)\.rs$/,
];

/** SQL and header values, which stand among those messages. */
const NOT_PROSE = /^(PRAGMA |INSERT |SELECT |private, |attachment; )/;

/** @type {(folder: string, pattern: RegExp) => [string, string][]} */
function sources(folder, pattern) {
  const names = readdirSync(join(CRATES, folder), { recursive: true, encoding: "utf8" }).sort();
  const wanted = names.filter((name) => pattern.test(name) && !/(^|\/)tests[./]/.test(name));
  return wanted.map((name) => [`${folder}/${name}`, readFileSync(join(CRATES, folder, name), "utf8")]);
}

/** @type {() => Set<string>} */
function pageKeys() {
  const keys = new Set();
  for (const [, text] of sources("web", /\.(js|html|rs)$/)) {
    for (const [, key] of text.matchAll(/\bt\(\s*"([^"]+)"/g)) keys.add(key);
    for (const [, one, many] of text.matchAll(/\bplural\([^,]+,\s*"([^"]+)",\s*"([^"]+)"/g)) keys.add(one).add(many);
  }
  return keys;
}

/** A Rust format string as the message that it gives, with its values numbered. @type {(literal: string) => string} */
function wording(literal) {
  let values = 0;
  const text = literal.replace(/\\\n\s*/g, "").replace(/\\(["\\])/g, "$1");
  return text.replace(/\{[^{}]*\}/g, () => `{${values++}}`).replace(/^[:;] /, "");
}

/** @type {() => Set<string>} */
function nodeKeys() {
  // Single words, which the search below would take for names.
  const keys = new Set(["behind", "directly"]);
  for (const [name, whole] of [...SERVICES, "api"].flatMap((crate) => sources(`${crate}/src`, /\.rs$/))) {
    let code = whole.split("#[cfg(test)]\nmod tests {")[0];
    code = code.replace(/\bcount\([^"\n]+, "([^"]+)", "([^"]+)"\)/g, (_, one, many) => {
      keys.add(`{0} ${one}`).add(`{0} ${many}`);
      return "";
    });
    const isProse = PROSE.some((pattern) => pattern.test(name));
    for (const found of code.matchAll(/\/\/.*|'"'|"((?:[^"\\]|\\[\s\S])*)"/g)) {
      const statement =
        code
          .slice(Math.max(0, found.index - 200), found.index)
          .split(/[;{]\n/)
          .at(-1) ?? "";
      const key = wording(found[1] ?? "");
      const isMessage =
        /#\[error\(\s*$/.test(statement) || (isProse && !/tracing::|expect\(|reason = $/.test(statement));
      if (
        isMessage &&
        !NOT_PROSE.test(key) &&
        key.includes(" ") &&
        /^[^%=]*[a-z]{2}/.test(key) &&
        key.replace(/[^a-z]/g, "").length > 5
      )
        keys.add(key);
    }
  }
  return keys;
}

export const keys = { page: [...pageKeys()], node: [...nodeKeys()] };

/** @type {(language: string) => Record<"page" | "node", Record<string, string>>} */
export const catalogue = (language) => JSON.parse(readFileSync(join(CRATES, `web/ui/words/${language}.json`), "utf8"));

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const known = catalogue(process.argv[2] ?? LANGUAGES[0]);
  const lacking = (/** @type {"page" | "node"} */ part) => keys[part].filter((key) => !known[part]?.[key]);
  console.log(JSON.stringify({ page: lacking("page"), node: lacking("node") }, null, 2));
}

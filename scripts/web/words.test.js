import assert from "node:assert/strict";
import { test } from "node:test";
import { translator } from "../../crates/web/ui/messages.js";
import { catalogue, keys, LANGUAGES } from "./keys.js";

const values = (text) => [...new Set(text.match(/\{\d\}/g))].sort();
const commands = (text) => (text.match(/`[^`]+`/g) ?? []).sort();
const filled = (text) => text.replace(/\{(\d)\}/g, "7$1");

for (const language of LANGUAGES) {
  test(`${language} has every text, and no other`, () => {
    for (const [part, words] of Object.entries({ page: {}, node: {}, ...catalogue(language) })) {
      assert.deepEqual(
        keys[part].filter((key) => !words[key]),
        [],
        "missing",
      );
      assert.deepEqual(
        Object.keys(words).filter((key) => !keys[part].includes(key)),
        [],
        "no longer used",
      );
      for (const [key, text] of Object.entries(words)) {
        assert.deepEqual([values(text), commands(text)], [values(key), commands(key)], key);
      }
    }
  });

  test(`each of the node's messages is recognised in ${language}`, () => {
    const words = catalogue(language).node;
    const translate = translator(words);
    for (const key of keys.node) assert.equal(translate(filled(key)), filled(words[key]), key);
  });
}

test("a message is translated with its cause, and a name is left alone", () => {
  const translate = translator({
    "{0} does not exist": "<{0} absent>",
    "cannot copy: {0}": "<copy {0}>",
    "{0} is offline": "<{0} off>",
    "start it": "<start>",
    "{0} days": "<{0} d>",
  });
  assert.equal(translate("cannot copy: /rainy days does not exist"), "<copy </rainy days absent>>");
  assert.equal(translate("attic is offline; start it"), "<attic off>; <start>");
  assert.equal(translate("something new: 3 days"), "something new: <3 d>");
});

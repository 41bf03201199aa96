// The module's errands to R2.

import type { BucketErrand } from "./events.ts";

/** As many connections as a Worker may have open. */
const AT_ONCE = 6;

export async function runOn(bucket: R2Bucket, errand: BucketErrand, blob: Uint8Array): Promise<unknown> {
  switch (errand.is) {
    case "put":
      await bucket.put(errand.key, blob, { sha256: errand.sha256, onlyIf: { etagDoesNotMatch: "*" } });
      return null;
    case "find":
      return find(bucket, errand.keys);
    case "list":
      return list(bucket, errand.prefix, errand.after);
  }
}

async function find(bucket: R2Bucket, keys: string[]) {
  const found = [];
  for (let start = 0; start < keys.length; start += AT_ONCE) {
    found.push(...(await Promise.all(keys.slice(start, start + AT_ONCE).map((key) => bucket.head(key)))));
  }
  return found.map((object) => object && { size: object.size, sha256: object.checksums.toJSON().sha256 });
}

async function list(bucket: R2Bucket, prefix: string, after: string): Promise<string[]> {
  let page = await bucket.list(after ? { prefix, startAfter: after } : { prefix });
  // R2 may give an empty page that is not the last.
  while (page.truncated && page.objects.length === 0) page = await bucket.list({ prefix, cursor: page.cursor });
  return page.objects.map((object) => object.key);
}

// A difficult proxy, and a huge folder.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { button, Lab, logIn, until, write } from "./lab.js";

const lab = new Lab();
after(() => lab.close());

/** `ENTRIES=100000` gives the figures in docs/performance.md. */
const ENTRIES = Number(process.env.ENTRIES ?? 5000);

test("an upload gets through a body cap and dropped connections, below a sub-path, and nothing private is cacheable", async () => {
  const node = await lab.node("home");
  let pieces = 0;
  const proxy = await lab.proxy(node, {
    cap: 300_000,
    cuts: (asked) => asked.method === "PATCH" && ++pieces % 9 === 0,
  });
  const page = await logIn(await lab.page(), proxy);
  await page.getByRole("link", { name: "Go to the files" }).click();
  await page.getByText("This folder is empty").waitFor();
  const files = { "film.bin": randomBytes(9 << 20), "photo.jpg": randomBytes(700_000) };
  await page
    .locator("#pick-files")
    .setInputFiles(Object.entries(files).map(([name, bytes]) => write(lab.path(name), bytes)));
  await page.getByText("Uploaded 2 files").waitFor();
  for (const [name, bytes] of Object.entries(files)) assert.ok(bytes.equals(await node.get(`/${name}`)), name);
  assert.ok(pieces > 27 && proxy.seen.bodyBytes < 13 << 20, `${proxy.seen.bodyBytes} bytes in ${pieces} pieces`);

  await page.getByText("photo.jpg").click();
  await page.getByText("There is no preview of this file").waitFor();
  await page.keyboard.press("Escape");
  await page.locator("#pick-files").setInputFiles(write(lab.path("photo.jpg"), "smaller"));
  await button(page.locator("dialog"), "Upload").click();
  await page.getByText("Left out, because the name was taken: 1 file").waitFor();
  assert.ok(files["photo.jpg"].equals(await node.get("/photo.jpg")));
  assert.deepEqual(
    proxy.seen.cached.filter((target) => !target.startsWith("/ui/")),
    [],
  );
  lab.expectQuiet(/status of (409|412|413)|net::ERR_/);
});

test("a huge folder is listed whole, with only what is in sight in the page", async (context) => {
  for (let number = 0; number < ENTRIES; number++)
    write(lab.path(`large/volume/Scans/scan ${number}.pdf`), String(number));
  const node = await lab.node("large");
  await until(
    "all is adopted",
    async () => (await (await node.fetch("api/v1/status")).json()).index.files === ENTRIES,
    90_000 + ENTRIES * 10,
  );
  node.cli("volume", "rescan");
  const page = await logIn(await lab.page(), node);
  await page.addInitScript(() => {
    new MutationObserver(
      () => document.querySelector(".entry") && requestAnimationFrame(() => (window.firstRow ??= performance.now())),
    ).observe(document, { subtree: true, childList: true });
  });
  await page.goto(`${node.url}files?path=/Scans`);
  await page.locator("#list[aria-busy=false]").waitFor();
  const [firstScreen, whole] = await page.evaluate(() => [window.firstRow, performance.now()]);
  assert.equal(await page.locator("#count").textContent(), `${ENTRIES.toLocaleString("en-US")} items`);

  const frames = await page.locator("#list").evaluate(async (list) => {
    const times = [];
    for (let frame = 0; frame < 300; frame++) {
      list.scrollTop += 120;
      times.push(await new Promise(requestAnimationFrame));
    }
    return times
      .slice(1)
      .map((time, at) => time - times[at])
      .sort((one, other) => one - other);
  });
  await page.keyboard.press("End");
  await page.getByText(`scan ${ENTRIES - 1}.pdf`).waitFor();
  assert.ok((await page.locator(".entry").count()) < 40);
  const figures = { firstScreen, whole, medianFrame: frames[150], slowFrame: frames[296] };
  context.diagnostic(`${ENTRIES} entries, in ms: ${JSON.stringify(figures, (_, it) => it.toFixed?.(1) ?? it)}`);
  lab.expectQuiet();
});

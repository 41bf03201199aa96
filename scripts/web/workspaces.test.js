// The workspaces page, from an empty cluster to one without its majority.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";
import { answer, audit, button, Lab, logIn, PASSWORD, until, write } from "./lab.js";

const lab = new Lab();
after(() => lab.close());

const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

/** Runs a command on the one device of an account. */
const device =
  (node, user, password) =>
  (...words) =>
    execFileSync(process.env.COVEY, ["--data", lab.path(`${user}-laptop`), "--server", node.url, ...words], {
      env: { COVEY_USER: user, COVEY_PASSWORD: password },
      stdio: "pipe",
    });

async function open(node, options, ...account) {
  const page = await logIn(await lab.page(options), node, ...account);
  await page.locator(".rail a[href=workspaces]").click();
  return page;
}

test("the page shows voters, devices, holders and the ceiling, and no sealed name", async () => {
  const attic = await lab.node("attic");
  const status = () => JSON.parse(attic.cli("--json", "directory", "status"));
  await until("the directory has a leader", () => status().leader);
  const page = await open(attic);
  await page.getByText("No workspaces yet").waitFor();
  await page.getByText(`covey --server ${attic.url.slice(0, -1)} device init`).waitFor();
  await page.getByText("would not survive the loss of attic").waitFor();
  await audit(page, "workspaces-empty");

  const others = [];
  for (const name of ["desk", "pi"]) others.push(await lab.node(name, ["--join", attic.cli("token")]));
  await until("three machines vote", () => status().survives_loss);
  const { password } = JSON.parse(attic.cli("--json", "user", "add", "mei"));
  const [admin, mei] = [device(attic, "admin", PASSWORD), device(attic, "mei", password)];
  for (const run of [admin, mei]) run("device", "init");
  for (const name of ["thesis", "diary"]) {
    write(lab.path(`${name}/page.txt`), name);
    admin("workspace", "create", name, lab.path(name));
  }
  admin("workspace", "release", "diary");

  await page.reload();
  await page.getByText("Voting survives the loss of any one machine, but what is saved does not").waitFor();
  assert.equal(
    await page
      .locator("#voters")
      .getByText(/^Votes/)
      .count(),
    3,
  );
  const card = page.locator("#identities .card", { hasText: "admin" });
  const holders = await card.locator("td[data-label='Held by']").allInnerTexts();
  assert.deepEqual(holders.map((it) => /^(Nobody|dev_)/.exec(it)?.[0]).sort(), ["Nobody", "dev_"]);
  assert.equal(await page.locator("#identities .card").count(), 2);
  assert.doesNotMatch(await page.content(), /thesis|diary/);
  await button(card, "Raise the ceiling").click();
  await answer(page, "Save", { Ceiling: "24" });
  await card.getByText("of 24 MiB").waitFor();
  await audit(page, "workspaces");
  await page.setViewportSize(PHONE.viewport);
  await audit(page, "workspaces-phone");

  const own = await open(attic, { ...PHONE, locale: "ja-JP" }, "mei", password);
  await own.locator("#identities").getByRole("heading", { name: "mei" }).waitFor();
  assert.deepEqual(
    [await own.locator("#identities .card").count(), await own.locator("#identities button").count()],
    [1, 0],
  );
  assert.doesNotMatch(await own.locator("#verdict").innerText(), /survive/);
  await audit(own, "workspaces-user-ja");

  for (const node of others) await node.kill();
  await page.reload();
  await page.getByRole("heading", { name: "Workspaces are paused" }).waitFor();
  await page.getByText("start desk, pi again").waitFor();
  await page.getByText("cannot be listed until").waitFor();
  assert.equal(await page.locator("#voters").getByText("Not answering").count(), 2);
  await audit(page, "workspaces-paused");
  lab.expectQuiet();
});

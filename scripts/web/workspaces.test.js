// The workspaces page, from an empty cluster to one without its majority, and workers' runs on the jobs page.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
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

test("the jobs page shows a worker's runs to their owner and to administrators, and no sealed name", async (t) => {
  const shed = await lab.node("shed", ["--volume", lab.path("shed-disk")]);
  const [ann, bob] = ["ann", "bob"].map((user) => [user, JSON.parse(shed.cli("--json", "user", "add", user)).password]);
  const owner = device(shed, ...ann);
  owner("device", "init");
  write(lab.path("survey/counts.csv"), "3");
  owner("workspace", "create", "survey", lab.path("survey"));

  /** Starts a command on the worker, and waits for the first thing that it says. */
  async function worker(verb) {
    const child = spawn(process.env.COVEY, [
      "--json",
      "--data",
      lab.path("worker"),
      "--server",
      shed.url,
      "worker",
      verb,
    ]);
    t.after(() => child.kill());
    const ended = once(child, "exit");
    return { ended, ...JSON.parse((await once(createInterface(child.stdout), "line"))[0]) };
  }
  const { code, check, ended } = await worker("enroll");
  owner("worker", "enroll", code, "--lend", "survey", "--name", "mainframe", "--check", check);
  await ended;
  await worker("serve");
  const run = (body) => {
    write(lab.path("tally.js"), `function run() { ${body} }`);
    owner("workspace", "run", "survey", lab.path("tally.js"));
  };
  run("return 1;");
  assert.throws(() => run("throw new Error('no');"));

  for (const [account, states] of [
    [ann, ["Failed", "Succeeded"]],
    [[], ["Failed", "Succeeded"]],
    [bob, []],
  ]) {
    const page = await logIn(await lab.page(PHONE), shed, ...account);
    await page.goto(`${shed.url}jobs`);
    await page.locator("#runs table").waitFor({ state: "attached" });
    assert.deepEqual(await page.locator("#runs td[data-label=State]").allInnerTexts(), states);
    assert.equal(await page.locator("#worker-runs").isVisible(), states.length > 0);
    assert.doesNotMatch(await page.content(), /survey|tally|mainframe/);
    await audit(page, `jobs-runs-${account[0] ?? "admin"}`);
  }
  lab.expectQuiet();
});

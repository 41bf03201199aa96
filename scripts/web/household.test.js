// A household's first day, on three nodes. Each step builds on the one before.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { after, test } from "node:test";
import { answer, audit, button, Lab, logIn, until, write } from "./lab.js";

const lab = new Lab();
after(() => lab.close());
let hasFailed = false;

function step(name, act) {
  test(name, async () => {
    assert.ok(!hasFailed, "an earlier step failed");
    hasFailed = true;
    try {
      await act();
    } catch (error) {
      if (process.env.SHOTS) await page.screenshot({ path: `${process.env.SHOTS}/failure.png` });
      console.error(lab.complaints);
      throw error;
    }
    lab.expectQuiet();
    hasFailed = false;
  });
}

const HOSTILE = [
  "<img src=x onerror=alert(1)>.txt",
  '"><script>alert(1)<\\script>.html',
  "50%25 a+b #1 &?.jpg",
  "‮gpj.exe",
  "javascript:alert(1)",
  "__proto__",
];

let [home, attic, laptop, page, link] = [];

const item = (name, on = page) => on.getByRole("option").filter({ has: on.getByText(name, { exact: true }) });
const select = (name, on = page) => item(name, on).locator(".tick").click();
const open = (node, path, on = page) => on.goto(`${node.url}files?${new URLSearchParams({ path })}`);
const ffmpeg = (source, ...rest) => execFileSync("ffmpeg", ["-v", "error", "-f", "lavfi", "-i", source, ...rest]);

async function downloaded(from, act) {
  const [download] = await Promise.all([from.waitForEvent("download"), act()]);
  return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
}

step("a new admin logs in, and is led to add a folder and two machines", async () => {
  [home, attic, page] = await Promise.all([lab.node("home", []), lab.node("attic"), lab.page()]);
  await page.goto(home.url);
  await page.getByLabel("User name").fill("admin");
  await page.getByLabel("Password").fill("not this one");
  await button(page, "Log in").click();
  await page
    .getByRole("alert")
    .getByText(/password/)
    .waitFor();
  await logIn(page, home);
  await page.getByRole("heading", { name: "Get started" }).waitFor();
  await audit(page, "start-new");

  await button(page, "Add a folder").click();
  await answer(page, "Add", { Folder: home.volume });
  await page.locator("#step-folder.done").waitFor();
  const offer = async () => {
    await button(page, "Add a machine").click();
    await page.locator("dialog code").first().waitFor();
    const texts = await page.locator("dialog code").allTextContents();
    await button(page, "Close").click();
    return texts;
  };
  const [, token] = await offer();
  const other = await logIn(await lab.page(), attic);
  await button(other, "Join another cluster").click();
  await other.getByLabel("Token").fill(` ${token} `);
  await button(other, "Join").click();
  await other.waitForURL(/login/);
  await other.context().close();
  // Its session ends as it joins, and a request for its state may be under way.
  lab.expectQuiet(/status of (401|503)/);

  const [command] = await offer();
  laptop = await lab.node("laptop", ["--no-url", ...command.split(" ").slice(-2)]);
  await page.locator("#machines li").nth(2).waitFor();
});

step("a folder is uploaded, and each file gets two copies", async () => {
  const trip = lab.path("Trip");
  mkdirSync(`${trip}/Notes`, { recursive: true });
  const scenes = [
    "mandelbrot=size=900x600",
    "gradients=size=900x600:seed=3",
    "gradients=size=900x600:seed=8:n=4",
    "smptehdbars=size=900x600",
    "testsrc2=size=900x600",
  ];
  for (const [at, scene] of scenes.entries()) ffmpeg(scene, "-frames:v", "1", `${trip}/IMG_${9 + at}.jpg`);
  ffmpeg("testsrc=duration=30:size=320x240:rate=10", "-deadline", "realtime", "-c:v", "libvpx", `${trip}/Harbour.webm`);
  ffmpeg("sine=duration=2", `${trip}/Birdsong.wav`);
  write(`${trip}/Notes/Packing list.txt`, "tent, stove, 地図");
  await open(home, "cluster:/");
  await page.getByText("This folder is empty").waitFor();
  await audit(page, "files-empty");
  await page.locator("#pick-folder").setInputFiles(trip);
  await page.getByText("Uploaded 8 files").waitFor();
  await button(page.locator("#uploads"), "Close").click();

  await item("Trip").click();
  await item("IMG_13.jpg").waitFor();
  const names = [
    "Notes",
    "Birdsong.wav",
    "Harbour.webm",
    "IMG_9.jpg",
    "IMG_10.jpg",
    "IMG_11.jpg",
    "IMG_12.jpg",
    "IMG_13.jpg",
  ];
  assert.deepEqual(await page.locator(".entry bdi").allTextContents(), names);
  await select("IMG_9.jpg");
  await button(page, "Details").click();
  await page.locator("#details").getByText("Verified").nth(1).waitFor();
  assert.match(await page.locator("#details").innerText(), /2 copies[\s\S]*[0-9a-f]{64}[\s\S]*attic/);
  await until("the thumbnails are there", async () => (await page.locator(".picture img").count()) === 5);
  assert.equal(
    await page
      .locator(".picture img")
      .first()
      .evaluate((it) => it.naturalWidth),
    320,
  );
  assert.deepEqual(
    await until("it can be read elsewhere", () => laptop.get("/Trip/IMG_9.jpg")),
    readFileSync(`${trip}/IMG_9.jpg`),
  );
});

step("a video plays and seeks on a node that has no copy, and sound and text are shown", async () => {
  const viewer = await logIn(await lab.page(), laptop);
  await open(laptop, "cluster:/Trip", viewer);
  await item("Harbour.webm", viewer).click();
  const video = viewer.locator("video");
  await until("it plays", () => video.evaluate((it) => it.currentTime > 0.2));
  await video.evaluate((it) => Object.assign(it, { currentTime: 25 }) && undefined);
  await until("it plays on from there", () => video.evaluate((it) => it.currentTime > 25.2 && it.videoWidth === 320));
  await button(viewer, "Previous").click();
  await until("the sound is there", () => viewer.locator("audio").evaluate((it) => it.duration === 2));
  await viewer.keyboard.press("Escape");
  await item("Notes", viewer).click();
  await item("Packing list.txt", viewer).click();
  await viewer.getByText("tent, stove, 地図").waitFor();
  await viewer.context().close();
});

step("files are arranged with the keyboard, deleted, and brought back", async () => {
  await open(home, "cluster:/Trip");
  await item("Notes").waitFor();
  for (const key of ["End", "Shift+ArrowUp", "Delete"]) await page.keyboard.press(key);
  await item("IMG_12.jpg").waitFor({ state: "detached" });
  await button(page, "Undo").click();
  await Promise.all(["IMG_12.jpg", "IMG_13.jpg"].map((name) => item(name).waitFor()));

  await button(page, "New folder").click();
  await answer(page, "Create", { Name: "Best" });
  await select("IMG_10.jpg");
  await button(page, "Copy").click();
  await button(page, "Best").click();
  await answer(page, "Copy here");
  await until("the copy is there", () => home.get("/Trip/Best/IMG_10.jpg"));
  await button(page, "Move").click();
  await button(page, "My files").click();
  await answer(page, "Move here");
  await page.getByText("kept on this machine only").waitFor();
  await answer(page, "Move");
  await until("it has moved", () => home.get("user:/IMG_10.jpg"));
  await item("IMG_10.jpg").waitFor({ state: "detached" });

  await page.getByRole("searchbox").fill("PACKING");
  await select("Packing list.txt");
  await button(page, "Delete").click();
  await page.getByText("No name here contains").waitFor();
  await page.getByRole("link", { name: "Trash" }).click();
  await button(page.locator("#cluster").getByRole("row", { name: /Packing list/ }), "Restore").click();
  await page.getByText("Restored Packing list.txt").waitFor();

  await open(home, "cluster:/Trip/Best");
  await select("IMG_10.jpg");
  await button(page, "Delete").click();
  await button(page, "Undo").waitFor();
  await home.put("/Trip/Best/IMG_10.jpg", "newer");
  await button(page, "Undo").click();
  await page.getByText("Left out, because the name was taken: 1 file").waitFor();
  assert.equal(String(await home.get("/Trip/Best/IMG_10.jpg")), "newer");

  await home.put("/Trip/Notes/Packing list.txt", "nothing");
  await open(home, "cluster:/Trip/Notes");
  await select("Packing list.txt");
  await button(page, "Details").click();
  await button(page.locator("#details"), "Restore").first().click();
  await answer(page, "Restore");
  assert.equal(String(await home.get("/Trip/Notes/Packing list.txt")), "tent, stove, 地図");
  // A picture may have gone while its thumbnail was being asked for.
  lab.expectQuiet(/status of 404.*files\/thumbnail/);
});

step("a share link works logged out, on another node, until it is revoked", async () => {
  await open(home, "cluster:/");
  await select("Trip");
  const zip = await downloaded(page, () => button(page, "Download").click());
  assert.deepEqual([zip.name, String(zip.bytes.subarray(0, 2))], ["Trip.zip", "PK"]);
  const share = async () => {
    await button(page, "Share").click();
    await answer(page, "Create the link");
    const url = await page.locator("dialog code").textContent();
    await button(page.locator("dialog"), "Close").click();
    return url.replace(home.url, attic.url);
  };
  link = await share();
  const visitor = await lab.page();
  await visitor.goto(link);
  await visitor.getByRole("link", { name: "Notes" }).click();
  await visitor.getByRole("link", { name: /Packing list/ }).click();
  const { name, bytes } = await downloaded(visitor, () => visitor.getByRole("link", { name: "Download" }).click());
  assert.deepEqual([name, String(bytes)], ["Packing list.txt", "tent, stove, 地図"]);

  await page.getByRole("link", { name: "Share links" }).click();
  await button(page, "Revoke").click();
  await answer(page, "Revoke");
  lab.expectQuiet();
  await visitor.reload();
  await visitor.getByText("This link leads nowhere").waitFor();
  await audit(visitor, "share-gone");
  await visitor.context().close();
  lab.expectQuiet(/status of 404/);
  await open(home, "cluster:/");
  await select("Trip");
  link = await share();
});

step("hostile names and uploaded pages stay inert, and a name keeps its bytes", async () => {
  const attack = "<script>document.title = 'owned'; alert(1)</script>";
  await home.put("/Odd/drawing.svg", `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">${attack}</svg>`);
  await open(home, "cluster:/Odd");
  await item("drawing.svg").waitFor();
  const dataTransfer = await page.evaluateHandle(
    ([names, text]) => {
      const dropped = new DataTransfer();
      for (const name of names) dropped.items.add(new File([text], name));
      return dropped;
    },
    [HOSTILE, attack],
  );
  await page.dispatchEvent("main", "drop", { dataTransfer });
  await until("all are listed", async () => (await page.getByRole("option").and(page.locator(".entry")).count()) === 7);
  assert.deepEqual((await page.locator(".entry bdi").allTextContents()).sort(), [...HOSTILE, "drawing.svg"].sort());
  await button(page.locator("#uploads"), "Close").click();
  await item(HOSTILE[1]).click();
  await page.getByText(attack).waitFor();
  await page.keyboard.press("Escape");
  await item("drawing.svg").click();
  await until("the drawing is shown", () => page.locator(".stage img").evaluate((it) => it.naturalWidth === 9));
  await page.keyboard.press("Escape");

  await select(HOSTILE[2]);
  await button(page, "Rename").click();
  await answer(page, "Rename", { Name: `%41 ${HOSTILE[2]}` });
  await button(page, "New folder").click();
  await answer(page, "Create", { Name: HOSTILE[2] });
  await item(HOSTILE[2]).click();
  await page.reload();
  assert.equal(await page.locator("#crumbs a").last().textContent(), HOSTILE[2]);
  assert.equal(
    String(await until("it is read through the tunnel", () => laptop.get(`/Odd/%41 ${HOSTILE[2]}`))),
    attack,
  );
  assert.ok(home.cli("ls", "/Odd").split("\n").includes(`%41 ${HOSTILE[2]}`));
  lab.expectQuiet();

  for (const name of [HOSTILE[1], "drawing.svg"]) {
    await page.goto(`${home.url}api/v1/files/content?${new URLSearchParams({ path: `/Odd/${name}` })}`);
    assert.deepEqual(await page.evaluate(() => [document.title, origin]), ["", "null"]);
  }
  lab.expectQuiet(/Blocked script execution|favicon/);
});

step("a job is run and followed, and another says why it waits", async () => {
  await page.goto(`${home.url}jobs`);
  await button(page, "New job").click();
  const source = `requirelib("filelib");
    function run(job) {
      job.log("<b>half</b> way"); job.progress(0.5);
      while (!filelib.fileExists("cluster:/go")) delay(50);
      return { answer: 42 };
    }`;
  await answer(page, "Submit", { Name: "Count the photos", Script: source });
  await page.getByText("<b>half</b> way").waitFor();
  await page.locator('#job [aria-label="Progress"][aria-valuenow="50"]').waitFor();
  await home.put("/go", "");
  await page.getByText('"answer": 42').waitFor();
  assert.equal(await page.locator("#job").getByRole("progressbar", { name: "Free processor" }).count(), 3);
  await page.locator("#events").getByText("job.completed").waitFor();

  await button(page, "New job").click();
  await page.getByText("More options").click();
  await answer(page, "Submit", { Name: "Render", Features: "teleporter" });
  await page.locator("#job dd").getByText("Missing feature teleporter").waitFor();
  await button(page, "Stop the job").click();
  await answer(page, "Stop the job");
  await page.locator("#job").getByText("Cancelled by admin").waitFor();

  await button(page, "New job").click();
  await page.getByText("More options").click();
  const script =
    "function mapper(files, emit) { emit('files', files.length); } function reducer(key, all) { return all.length; }";
  await answer(page, "Submit", { Name: "Tally", Script: script, Features: "", "Map/reduce": "/Trip/*.webm" });
  await page.locator("#job").getByRole("link", { name: "Tally map 1" }).click();
  await page.getByText("Part of").waitFor();

  await home.put("user:/hook.agi", "");
  await button(page, "Add a hook").click();
  await answer(page, "Add", { Script: "user:/hook.agi" });
  await page.locator("#hooks").getByText("file.created").waitFor();
});

step("an admin sets up a user, who sees only what is theirs, in their language", async () => {
  await page.goto(`${home.url}settings`);
  const section = (name) => page.locator(`#${name}-section`);
  await section("users").getByRole("table").waitFor();
  await button(page, "Add a group").click();
  await answer(page, "Add", { Name: "family" });
  await section("groups").getByText("family").waitFor();
  await button(page, "Add a user").click();
  await answer(page, "Add", { "User name": "ann", "In the group family": true });
  const password = await page.locator("dialog code").textContent();
  await button(page, "Close").click();
  await button(page, "Add a permission").click();
  await answer(page, "Save", { Folder: "/Trip", For: "The group family", Access: "Read only" });
  await button(section("nodes").getByRole("row", { name: /attic/ }), "Change").click();
  await answer(page, "Save", { Site: "garage", Bandwidth: "40" });
  await section("nodes").getByText("40 MiB/s").waitFor();
  await button(page, "Set for a folder").click();
  await answer(page, "Save", { Folder: "/Trip", Sites: "2" });
  await section("policies").getByText("/Trip").waitFor();
  await button(section("weights"), "Change").click();
  await answer(page, "Save", { "Has the data": "0.6" });
  await section("weights").getByText("0.60").waitFor();
  await button(section("nodes").getByRole("row", { name: /attic/ }), "Remove").click();
  await page.getByText(/Its copies \(\d+ files, .*\) stop counting/).waitFor();
  await audit(page, "settings-remove");
  await page.keyboard.press("Enter");
  assert.match(home.cli("node"), /attic/);

  const ann = await logIn(await lab.page(), attic, "ann", password);
  await item("Trip", ann).waitFor();
  assert.deepEqual(await ann.locator(".entry bdi").allTextContents(), ["Trip"]);
  assert.deepEqual(await ann.locator(".rail nav a").allInnerTexts(), ["Files", "Jobs", "Workspaces", "Account"]);
  await item("Trip", ann).click();
  await ann.getByText("Read only").waitFor();
  await select("IMG_9.jpg", ann);
  assert.deepEqual(
    (await ann.locator("#selection-tools .tool:visible").allInnerTexts()).map((it) => it.trim()),
    ["Download", "Share", "Copy", "Details"],
  );
  await ann.getByRole("link", { name: "Jobs" }).click();
  await ann.getByText("No jobs yet").waitFor();
  await audit(ann, "jobs-user");
  await ann.getByRole("link", { name: "Account" }).click();
  await button(ann, "New app password").click();
  await answer(ann, "Create", { What: "phone" });
  await button(ann, "Close").click();
  await ann.getByLabel("Language").selectOption("ja-jp");
  await ann.locator("html[lang=ja-JP]").waitFor();
  lab.expectQuiet();

  await open(attic, "cluster:/Odd", ann);
  assert.match(await ann.locator("#notice .empty p").textContent(), /^[^a-z]*cluster:\/Odd[^a-z]+$/);
  assert.equal((await ann.goto(`${attic.url}settings`)).status(), 403);
  await ann.context().close();
  lab.expectQuiet(/status of 40[34]/);
});

step("every page passes axe, wide and narrow, light and dark", async () => {
  await home.put("/Old draft.txt", "x");
  home.cli("rm", "/Old draft.txt", "/go");
  const job = JSON.parse(home.cli("--json", "job", "show", "Count the photos")).id;
  for (const [size, viewport] of Object.entries({
    desktop: { width: 1280, height: 800 },
    phone: { width: 375, height: 740 },
  })) {
    for (const colorScheme of ["light", "dark"]) {
      const seen = await lab.page({ viewport, colorScheme });
      const look = (name) => audit(seen, `${name}-${size}-${colorScheme}`);
      for (const [name, url] of Object.entries({ share: link, login: `${home.url}login` }))
        await seen.goto(url).then(() => look(name));
      await logIn(seen, home);
      for (const target of [
        "start",
        "cluster",
        "settings",
        `jobs?job=${job}`,
        "trash",
        "links",
        "conflicts",
        "account",
        "files?path=/Trip",
      ]) {
        await seen.goto(home.url + target);
        await look(target.split("?")[0]);
      }
      await item("IMG_9.jpg", seen).click();
      await look("preview");
      await seen.keyboard.press("Escape");
      await button(seen, "Thumbnails").click();
      await select("Harbour.webm", seen);
      await look("grid");
      await button(seen, "Details").click();
      await seen.getByText("Earlier versions").waitFor();
      await look("details");
      await seen.context().close();
    }
  }
});

step("a killed node shows without a reload, and a conflict with it is settled", async () => {
  await page.goto(`${home.url}cluster`);
  await page.getByRole("heading", { name: "Everything is safe" }).waitFor();
  await page
    .getByRole("row", { name: /laptop.*(Tunnel|Relayed)/ })
    .first()
    .waitFor();
  await button(page.locator("#nodes"), "Probe").first().click();
  await page.getByText(/answered in/).waitFor();
  await button(page, "Check the network").click();
  await page.getByText("The clocks agree").waitFor();
  await page.evaluate(() => Object.assign(window, { isSamePage: true }) && undefined);
  await attic.kill();
  await page
    .locator("#nodes")
    .getByRole("row", { name: /attic.*Offline/ })
    .waitFor();
  await page
    .locator("#safety")
    .getByText(/ttic is offline; start it/)
    .waitFor();
  await audit(page, "cluster-offline");
  lab.expectQuiet();

  await home.put("/Trip/Plan.txt", "from home");
  await Promise.all([home.kill(), laptop.kill()]);
  await page.getByText("This machine does not answer").first().waitFor();
  assert.ok(await page.evaluate(() => window.isSamePage));
  await audit(page, "cluster-unreachable");
  await attic.start();
  await attic.put("/Trip/Plan.txt", "from the attic");
  await home.start();
  // Sessions end with their node.
  await page.waitForURL(/login\?redirect=cluster/);
  await logIn(page, home);
  lab.expectQuiet(/net::ERR_|status of (401|503)/);

  await page.goto(`${home.url}conflicts`);
  await button(page, "Use this one").click();
  await answer(page, "Use this one");
  await page.getByText("There are no conflicts").waitFor();
  assert.equal(String(await home.get("/Trip/Plan.txt")), "from home");
});

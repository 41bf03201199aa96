import { get } from "./api.js";
import { onClick } from "./dialogs.js";
import { $, h, paint } from "./dom.js";
import { live } from "./live.js";
import { mounting } from "./mount.js";
import { addMachine, join } from "./settings/machines.js";
import { addVolume } from "./settings/storage.js";
import { nodeState } from "./states.js";
import { hint, name } from "./widgets.js";
import { files } from "./words.js";

const refresh = live(["folders"], 2000, async () => {
  /** @type {Status} */
  const { nodes, volumes } = await get("status");
  const lines = (/** @type {Child[][]} */ rows) =>
    rows.length > 0 &&
    h(
      "ul",
      { class: "lines" },
      rows.map((row) => h("li", {}, row)),
    );
  paint($("folders"), lines(volumes.map((it) => [name(it.folder), hint(name(it.node_name), " · ", files(it.files))])));
  paint($("machines"), lines(nodes.map((it) => [name(it.name), nodeState(it.state)])));
  $("step-folder").classList.toggle("done", volumes.length > 0);
  $("step-machine").classList.toggle("done", nodes.length > 1);
  $("join").hidden = nodes.length > 1;
});

onClick("add-volume", () => addVolume().then(refresh));
onClick("add-machine", addMachine);
onClick("join", join);
paint($("mount"), mounting());

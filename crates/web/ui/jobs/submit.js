import { post } from "../api.js";
import { ask } from "../dialogs.js";
import { t } from "../words.js";

/** Kept for the next job, as long as the page is open. @type {Record<string, string>} */
let last = {
  source: 'function run(job) {\n  job.log("Hello from " + job.node);\n  return 6 * 7;\n}\n',
};

/** Gives the id of the new job, if the user submitted one. @type {() => Promise<string | undefined>} */
export async function submit() {
  /** @type {(name: string, label: string, hint?: string, type?: "number" | "code") => import("../dialogs.js").Field} */
  const field = (name, label, hint, type) => ({ name, label, hint, type, value: last[name], optional: true });
  const list = (/** @type {string} */ text) =>
    text
      .split(",")
      .map((it) => it.trim())
      .filter(Boolean);
  let id;
  await ask({
    title: t("New job"),
    wide: true,
    fields: [
      field("name", t("Name")),
      field("source", t("Script"), undefined, "code"),
      field("script", t("Or a script on a drive"), t("Its path, such as user:/jobs/hello.job.agi.")),
    ],
    more: [
      field("args", t("Arguments, as JSON")),
      field("inputs", t("Files that it reads"), t("Machines that hold them are preferred. Put commas between them.")),
      field("features", t("Features that it needs"), t("Such as ffmpeg or gpu.")),
      field("nodes", t("Only on these machines")),
      field("dataset", t("Map/reduce over these files"), t("A pattern, such as /photos/**.")),
      field("priority", t("Priority"), undefined, "number"),
      field("timeout", t("Time limit in seconds"), undefined, "number"),
    ],
    confirm: t("Submit"),
    async act(values) {
      last = values;
      const script = values.script.trim();
      const job = await post("jobs", {
        ...(script ? { script } : { script: "job.agi", source: values.source }),
        name: values.name,
        args: parse(values.args),
        inputs: list(values.inputs),
        features: list(values.features),
        nodes: list(values.nodes),
        dataset: values.dataset,
        priority: Number(values.priority),
        timeout: Number(values.timeout),
      });
      id = job.id;
    },
  });
  return id;
}

/** @type {(text: string) => unknown} */
function parse(text) {
  try {
    return text.trim() ? JSON.parse(text) : null;
  } catch {
    throw new Error(t("The arguments are not JSON."));
  }
}

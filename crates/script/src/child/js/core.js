/**
 * The globals that every script has. This is compiled for every run, so all that can wait is in other files.
 *
 * @param {(name: string, args: string, text: string) => any} host
 * @param {(name: string, text: string) => void} include
 * @param {(name: string) => Function} library
 */
(host, include, library) => {
  const g = globalThis,
    { stringify, parse } = JSON,
    text = String,
    loaded = new Map();
  /** @type {Setting} */
  let setting;
  let request, flush;

  /** Half of a surrogate pair has no place in UTF-8, so it becomes U+FFFD. */
  const json = (value) => {
    const out = stringify(value) ?? "null";
    return out.includes("\\ud") ? out.replace(/\\\\|\\ud.../g, (it) => (it.length > 2 ? "\\ufffd" : it)) : out;
  };
  const call = (name, args = [], data = "") => host(name, json(args), data.toWellFormed());
  /** Most failures are `false` to a script, with the reason in `lastError`. */
  const attempt = (library, work, otherwise = false) => {
    try {
      return work();
    } catch (error) {
      if (error?.name !== "FileError") throw error;
      library.lastError = error.message;
      return otherwise;
    }
  };
  const core = { call, json, attempt };
  const show = (value) => {
    try {
      return typeof value === "object" && !(value instanceof Error) ? json(value) : text(value);
    } catch {
      return text(value);
    }
  };
  const note =
    (kind) =>
    (...values) =>
      void call(kind, [], values.map(show).join(" "));
  const result = (output) => (setting.job ? ["", output] : [text(g.HTTP_HEADER), text(g.HTTP_RESP).toWellFormed()]);
  const asked = () => (request ??= library("request")(setting.request));

  for (const name of (
    "newDBTableIfNotExists DBTableExists dropDBTable writeDBItem deleteDBItem readDBItem listDBTable " +
    "userIsAdmin pathCanWrite getUserPermissionGroup userExists createUser removeUser execd"
  ).split(" ")) {
    g[name] = (a, b, c) => call(name, [text(a), text(b), text(c)]);
  }
  const log = note("console");
  Object.assign(g, {
    HTTP_RESP: "",
    HTTP_HEADER: "text/plain",
    USERICON: "",
    USERQUOTA_TOTAL: -1,
    USERQUOTA_USED: 0,
    USER_MODULES: [],
    LOADED_MODULES: [],
    BUILD_VERSION: "covey",
    USER_VROOTS: [
      { UUID: "user", Name: "User" },
      { UUID: "cluster", Name: "Cluster" },
    ],
    console: { log, info: log, warn: log, error: log, debug: log },
    sendResp(body) {
      g.HTTP_RESP = text(body);
    },
    echo(more) {
      g.HTTP_RESP += text(more);
    },
    sendOK() {
      g.HTTP_RESP = "ok";
    },
    sendJSONResp(body) {
      g.HTTP_HEADER = "application/json";
      g.HTTP_RESP = typeof body === "string" ? body : json(body);
    },
    getPara: (key) => asked().get(text(key)),
    postPara: (key) => asked().post(text(key)),
    readBody: () => setting.request?.body ?? "",
    delay: (ms) => call("local.delay", [Number(ms)]),
    exit() {
      flush?.();
      const [type, output] = result("null");
      call("local.exit", [type], output);
    },
    requirelib(name) {
      name = text(name);
      if (!["filelib", "imagelib", "ffmpeg", "cluster"].includes(name)) return false;
      if (!loaded.has(name)) loaded.set(name, library(name)(core));
      if (loaded.get(name)) g[name] = loaded.get(name);
      return Boolean(loaded.get(name));
    },
    includes(path) {
      try {
        const [name, source] = call("source", [text(path)]);
        if (name !== setting.file) include(name, source);
        return name !== setting.file;
      } catch (error) {
        log(`includes(${path}):`, error);
        return false;
      }
    },
  });
  g.LOADED_STORAGES = g.USER_VROOTS;

  /** @param {JobInput} input */
  function makeJob({ task, id, name, args, inputs, node }) {
    let reported = -1,
      checked = 0,
      isCancelled = false;
    // A tight loop may call these two millions of times, and the node need not hear of each.
    const progress = (share) => {
      share = Math.round(Math.min(Math.max(Number(share) || 0, 0), 1) * 1e4) / 1e4;
      if (share !== reported) call("progress", [share]);
      reported = share;
    };
    const cancelled = () => {
      const now = Date.now();
      if (!isCancelled && checked !== now) isCancelled = call("cancelled");
      checked = now;
      return isCancelled;
    };
    return {
      id,
      name,
      kind: task,
      args: args === null ? undefined : parse(args),
      inputs,
      node,
      owner: setting.user,
      log: note("log"),
      progress,
      cancelled,
      abortIfCancelled() {
        if (cancelled()) throw new Error("job cancelled");
      },
    };
  }

  let job, phase;
  return {
    /** Before the script. @param {Setting} given */
    begin(given) {
      setting = given;
      Object.assign(g, {
        USERNAME: given.user,
        EXECUTION_ID: given.id,
        __FILE__: given.file,
        INTERNAL_VERSION: given.version,
        REQ_METHOD: given.request?.method || "POST",
      });
      if ("payload" in given) Object.assign(g, { PARENT_DETACHED: true, PARENT_PAYLOAD: given.payload });
      if (given.request?.globals) asked().defineGlobals();
      job = given.job && makeJob(given.job);
      if (job) Object.assign(g, { JOB: job });
      if (job && job.kind !== "run") ({ phase, flush } = library("mapreduce")(core, job));
    },
    /** After the script. @returns {Promise<string[]>} The content type and the output. */
    async finish() {
      if (!job || phase) return result(await phase?.());
      if (typeof run !== "function") throw new Error("the script defines no function run(job)");
      if (typeof setup === "function") await setup({ node: job.node });
      return result(json(await run(job)));
    },
  };
};

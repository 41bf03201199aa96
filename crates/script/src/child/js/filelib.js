/**
 * `filelib`.
 *
 * @param {Core} core
 */
({ call, attempt }) => {
  const WHOLE = 2 ** 53,
    text = String;
  const soft = (work, otherwise) => attempt(lib, work, otherwise);
  /** @type {(path: unknown) => ?Entry} */
  const stat = (path) => soft(() => call("stat", [text(path)]), null);
  /** @type {(entry: Entry) => string} */
  const name = ({ path }) => path.slice(path.lastIndexOf("/") + 1);
  const extension = (entry) => /\.[^.]*$/.exec(name(entry))?.[0] ?? "";
  const isShown = (entry) => !name(entry).startsWith(".");
  const range = (path, start, length) => [text(path), Number(start ?? 0), Math.min(Number(length ?? WHOLE), WHOLE)];

  /** @type {(how: "list"|"walk", path: string) => Entry[]} */
  function entries(how, path) {
    const all = [];
    for (let more = true; more; ) {
      const page = call(how, [path, all.at(-1)?.path ?? ""]);
      all.push(...page.entries);
      more = page.more;
    }
    return all;
  }

  /** @type {(list: Entry[], key: (entry: Entry) => string|number, sign?: number) => Entry[]} */
  const by = (list, key, sign = 1) =>
    list
      .map((entry) => /** @type {const} */ ([key(entry), entry]))
      .sort(([a], [b]) => (a < b ? -sign : a > b ? sign : 0))
      .map((it) => it[1]);

  /** @type {(list: Entry[], mode: unknown, spell: (entry: Entry) => string) => Entry[]} */
  function sorted(list, mode, spell) {
    list = by(list, spell, mode === "reverse" ? -1 : 1);
    switch (mode) {
      case "smallToLarge":
        return by(list, (it) => it.size);
      case "largeToSmall":
        return by(list, (it) => it.size, -1);
      case "leastRecent":
        return by(list, (it) => it.time);
      case "mostRecent":
        return by(list, (it) => it.time, -1);
      case "fileTypeAsce":
        return by(list, (it) => extension(it).toLowerCase());
      case "fileTypeDesc":
        return by(list, (it) => extension(it).toLowerCase(), -1);
      case "smart":
        return by(list, (it) =>
          name(it)
            .toLowerCase()
            .replace(/\d+/g, (n) => n.padStart(24, "0")),
        );
      default:
        return list;
    }
  }

  /** A name with `*`, `?` and `[a-z]`. Null if a class in it is malformed. @type {(pattern: string) => ?RegExp} */
  function matcher(pattern) {
    const translate = (part) => {
      if (part[0] === "*") return ".*";
      if (part === "?") return ".";
      return part.length > 2 ? part.replace(/^\[!/, "[^") : `\\u{${part.codePointAt(part.length - 1).toString(16)}}`;
    };
    try {
      return new RegExp(`^${pattern.replace(/\*+|\?|\[[^\]]+\]|\\?[\\^$.+()[\]{}|]|\\[*?]/g, translate)}$`, "su");
    } catch {
      return null;
    }
  }

  /** @type {(path: string) => Entry[]} */
  function expand(path) {
    const cut = path.lastIndexOf("/"),
      parent = path.slice(0, cut),
      last = path.slice(cut + 1);
    const pattern = matcher(last);
    // A folder that really has brackets in its name is meant as it is.
    const isPattern = /[*?[]/.test(parent) && !stat(parent);
    const folders = isPattern
      ? expand(parent)
          .filter((it) => it.folder)
          .map((it) => it.path)
      : [parent];
    const matches = (entry) => isShown(entry) && (name(entry) === last || pattern?.test(name(entry)));
    return folders.flatMap((folder) => (stat(folder)?.folder ? entries("list", folder).filter(matches) : []));
  }

  function glob(pattern, mode) {
    if (text(pattern) === "/") return ["user:/", "cluster:/"].filter(stat);
    const found = () => sorted(expand(call("resolve", [text(pattern)])), mode, (it) => name(it).toLowerCase());
    return soft(() => found().map((it) => it.path));
  }

  const lib = {
    lastError: "",
    readFile: (path) => soft(() => call("local.readText", range(path))),
    readBinaryFile: (path) => soft(() => call("local.readHex", range(path)), null),
    readRange: (path, start, length) => soft(() => call("local.readText", range(path, start, length))),
    readBinaryRange: (path, start, length) => soft(() => call("local.readHex", range(path, start, length)), null),
    /** Throws rather than return false: half a file must not pass for the whole. */
    readLines(path, each) {
      let handle = 0,
        rest = "",
        count = 0,
        piece;
      const give = (line) => each(line.endsWith("\r") ? line.slice(0, -1) : line, ++count) !== false;
      do {
        [piece, handle] = call("local.readPiece", [text(path), handle]);
        const lines = piece.split("\n");
        lines[0] = rest + lines[0];
        rest = lines.pop();
        if (!lines.every(give)) {
          if (handle) soft(() => call("close", [handle]));
          return count;
        }
      } while (handle);
      if (rest) give(rest);
      return count;
    },
    writeFile: (path, content) => soft(() => call("local.writeText", [text(path)], text(content))),
    writeBinaryFile: (path, hex) => soft(() => call("local.writeHex", [text(path)], text(hex))),
    deleteFile: (path) => stat(path) !== null && soft(() => call("remove", [text(path)]), true),
    mkdir: (path) => soft(() => call("mkdir", [text(path)])),
    rename: (from, to, overwrite) => soft(() => call("rename", [text(from), text(to), overwrite ? 1 : 0])),
    copy: (from, to, overwrite) => soft(() => call("copy", [text(from), text(to), overwrite ? 1 : 0])),
    fileExists: (path) => stat(path) !== null,
    isDir(path) {
      const entry = stat(path);
      if (entry) return entry.folder;
      throw Object.assign(new Error(`${path} does not exist`), { name: "File Not Exists" });
    },
    filesize: (path) => stat(path)?.size ?? 0,
    md5: (path) => soft(() => call("local.md5", [text(path)])),
    rootName: (path) => soft(() => (call("resolve", [text(path)]).startsWith("user:") ? "User" : "Cluster")),
    mtime(path, unix) {
      const time = stat(path)?.time ?? false;
      if (time === false || unix) return time;
      const local = new Date((time - new Date(time * 1000).getTimezoneOffset() * 60) * 1000);
      return local.toISOString().slice(0, 19).replace("T", " ");
    },
    walk: (path, mode) =>
      soft(() => {
        const top = stat(path),
          all = top?.folder ? [top].concat(entries("walk", top.path)) : top ? [top] : [];
        const wanted = all.filter((it) => mode !== (it.folder ? "file" : "folder"));
        return by(wanted, (it) => it.path.replaceAll("/", "\0")).map((it) => it.path);
      }),
    glob,
    aglob: glob,
    readdir: (path, mode) =>
      soft(() =>
        sorted(entries("list", text(path)).filter(isShown), mode, name).map((it) => ({
          Filename: name(it),
          Filepath: it.path,
          Ext: extension(it),
          Filesize: it.size,
          Modtime: it.time,
          IsDir: it.folder,
        })),
      ),
  };
  return lib;
};

// What the files of this folder share.

type Pairs = [string, string][];
type Asked = { method?: string; query: Pairs; form: Pairs; body: string; globals?: boolean };
type JobInput = {
  task: "run" | "map" | "reduce";
  id: string;
  name: string;
  args: string | null;
  inputs: string[];
  node: string;
};
type Setting = {
  file: string;
  user: string;
  id: string;
  version: string;
  job?: JobInput;
  request?: Asked;
  payload?: string;
};
type Entry = { path: string; size: number; time: number; folder: boolean };
type Group = { key: string; part: number; values: string };

/** What the libraries are given. */
interface Core {
  /** Calls the node, or Rust for `local.NAME`. */
  call(name: string, args?: unknown[], text?: string): Json;
  json(value: unknown): string;
  attempt<T>(library: object, work: () => T, otherwise?: T): T;
}

// A script may define these.
declare const setup: unknown;
declare const run: unknown;
declare const mapper: unknown;
declare const combiner: Reducer | undefined;
declare const reducer: unknown;

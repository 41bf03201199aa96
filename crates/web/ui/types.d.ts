// What the routes give, as far as the pages read it. Times are Unix nanoseconds.

type Child = Node | string | number | false | null | undefined | Child[];
type Tone = "good" | "warn" | "bad" | "busy" | "";

interface Entry {
  path: string;
  folder: boolean;
  size: number;
  sha256: string | null;
  modified: number;
  author: string;
}
interface Page<Item> {
  entries: Item[];
  next: string | null;
}
interface OldEntry {
  entry: Entry;
  version: string;
  ended: number;
}
interface Policy {
  copies: number;
  write_copies: number;
  sites: number;
}
interface Stat {
  entry: Entry;
  policy: Policy | null;
  copies: { node_name: string; volume_name: string; health: string }[];
}
interface Restored {
  unchanged: number;
  restored: number;
  failed: number;
  problems: string[];
}
interface Share {
  works: boolean;
  token: string;
  path: string;
  owner: string;
  expires: number;
}

/** A row of the file list. `path` has its drive, and `modified` is in seconds. */
interface Item {
  name: string;
  path: string;
  folder: boolean;
  size: number;
  modified: number;
}

interface Member {
  id: string;
  name: string;
  url: string | null;
  local: boolean;
  route: string;
  state: string;
  version: string;
  latency_ms: number | null;
  last_seen: number | null;
  rules: { site: string | null; grace_seconds: number | null; bandwidth: number | null; window: string | null };
}
interface Volume {
  id: string;
  name: string;
  node: string;
  node_name: string;
  folder: string;
  local: boolean;
  online: boolean;
  missing: boolean;
  read_only: boolean;
  low_space: boolean;
  evacuating: boolean;
  capacity: number;
  free: number;
  files: number;
  bytes: number;
  damaged: number;
}
interface Status {
  safety: {
    safe: boolean;
    oldest_check: number | null;
    findings: { kind: string; danger: boolean; message: string; examples: string[] }[];
  };
  cluster: { name: string } | null;
  nodes: Member[];
  index: { leader: string | null; files: number; bytes: number; short_files: number } | null;
  volumes: Volume[];
}
interface Machine {
  id: string;
  tunnelVia: string;
  capabilities: { os: string; arch: string; cpuCores: number };
  health: { cpuUsage: number; ramUsed: number; ramTotal: number };
}
interface Factor {
  name: string;
  weight: number;
  points: number;
}
interface Standing {
  name: string;
  score: number;
  refusal?: string | null;
  factors: Factor[];
}
interface Scheduling {
  nodes: (Standing & { reason?: string })[];
  matrix: Record<string, Record<string, number>>;
}
interface CopyTask {
  path: string;
  size: number;
  targetNode: string;
  state: string;
  error?: string;
}
interface Replication {
  isLeader: boolean;
  leaderName: string;
  files: number;
  underReplicated: number;
  tasks: CopyTask[];
  history: CopyTask[];
}

interface User {
  id: string;
  name: string;
  admin: boolean;
  groups: string[];
  local: boolean;
}
interface Group {
  id: string;
  name: string;
  members: string[];
  scripts: boolean;
}
interface Permission {
  folder: string;
  subject: string;
  level: string;
}

interface Job {
  id: string;
  name: string;
  owner: string;
  kind: string;
  parent: string | null;
  script: string;
  status: string;
  reason: string | null;
  node_name: string | null;
  attempts: number;
  progress: number;
  created: number;
  started: number | null;
  finished: number | null;
  output: unknown;
  error: string | null;
  stack: string | null;
  log: string[] | null;
}
interface Hook {
  id: string;
  types: string[];
  script: string;
  runs: number;
  last_run: number | null;
  last_error: string | null;
  last_miss: number | null;
}
/** Its time is in seconds. */
interface ClusterEvent {
  id: string;
  type: string;
  node: string;
  path?: string;
  user?: string;
  time: number;
  data?: { from?: string; name?: string };
}
interface Directory {
  state: "safe" | "fragile" | "paused" | "joining" | "halted";
  summary: string;
  leader: string | null;
  members: DirectoryMember[];
  witness: { url: string; trouble: string | null } | null;
  identities: DirectoryIdentity[] | null;
  missing: string | null;
}
interface DirectoryMember {
  node: string;
  name: string;
  role: "voter" | "learner";
  reachable: boolean;
  unusable: boolean;
  witness: boolean;
}
interface Runs {
  runs: WorkerRun[];
  has_more: boolean;
  missing: string | null;
}
interface WorkerRun {
  id: string;
  account: string | null;
  worker: string;
  workspace: string;
  state: string;
  assigned: number;
  started: number | null;
  ended: number | null;
}
interface DirectoryIdentity {
  id: string;
  account: string | null;
  state: "active" | "frozen" | "retired" | "away";
  bytes: number;
  ceiling: number;
  devices: PairedDevice[];
  workspaces: Workspace[];
  has_more: boolean;
}
interface PairedDevice {
  id: string;
  platform: string;
  revoked: boolean;
  online: boolean;
  added: number;
  last_seen: number | null;
}
interface Workspace {
  id: string;
  holder: string | null;
  saved: number;
  archived: boolean;
}

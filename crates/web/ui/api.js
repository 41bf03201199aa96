// Calling the node. Every address is relative, so the pages also work below a proxy's sub-path.

import { t } from "./words.js";

export const hasCluster = document.body.dataset.cluster === "true";

/** A refusal. `code` is the node's, or `unreachable` if no answer of its own came. */
export class Refusal extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @type {(error: unknown, ...codes: string[]) => boolean} */
export const is = (error, ...codes) => error instanceof Refusal && codes.includes(error.code);

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** @type {(path: string, query?: Query) => string} */
export function address(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) =>
    value === undefined || value === null ? [] : [[key, String(value)]],
  );
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/** @type {(isReachable: boolean) => void} */
function noteReach(isReachable) {
  document.getElementById("unreachable")?.toggleAttribute("hidden", isReachable);
}

let isLeaving = false;

/** Once only, since a user who has uploads under way may choose to stay. */
function toLogin() {
  if (!isLeaving)
    location.assign(address("login", { redirect: `${location.pathname.split("/").pop()}${location.search}` }));
  isLeaving = true;
  return new Refusal("unauthenticated", t("Your session has ended. Log in again."));
}

/** Gives a successful answer, and throws any other. @type {(target: string, init?: RequestInit) => Promise<Response>} */
export async function send(target, init = {}) {
  // With this header, a session that has ended does not bring up the browser's own password box.
  const headers = { "X-Requested-With": "covey", ...init.headers };
  const answer = await fetch(target, { ...init, headers, redirect: "manual" }).catch((error) => {
    if (error.name === "AbortError") throw error;
  });
  if (answer?.status === 401 || answer?.type === "opaqueredirect") throw toLogin();
  const refusal = answer && !answer.ok ? await answer.json().catch(() => undefined) : undefined;
  const isFromNode = answer !== undefined && (answer.ok || answer.status === 413 || refusal !== undefined);
  noteReach(isFromNode);
  if (!isFromNode) throw new Refusal("unreachable", t("This machine does not answer."));
  if (answer.ok) return answer;
  throw new Refusal(
    refusal?.code ?? "too_large",
    refusal?.message ?? refusal?.error ?? t("A proxy refuses a request of this size."),
  );
}

/** A read that takes longer than this is of a node that is gone. */
const PATIENCE_MS = 20_000;

/** Calls a route of /api/v1/. @type {(method: string, route: string, options?: {query?: Query, body?: unknown, headers?: Record<string, string>}) => Promise<any>} */
export async function call(method, route, { query, body, headers } = {}) {
  const signal = method === "GET" ? AbortSignal.timeout(PATIENCE_MS) : undefined;
  const init = {
    method,
    signal,
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...headers },
  };
  const answer = await send(address(`api/v1/${route}`, query), init);
  return answer.status === 204 ? undefined : answer.json();
}

/** @type {(route: string, query?: Query) => Promise<any>} */
export const get = (route, query) => call("GET", route, { query });

/** @type {(route: string, body?: unknown) => Promise<any>} */
export const post = (route, body) => call("POST", route, { body });

/** Calls a route of /system/, which reads without a form and changes with one. @type {(route: string, form?: Record<string, string>) => Promise<any>} */
export async function system(route, form) {
  const init = form
    ? { method: "POST", body: new URLSearchParams(form) }
    : { signal: AbortSignal.timeout(PATIENCE_MS) };
  const answer = await (await send(`system/${route}`, init)).json();
  if (answer?.error) throw new Refusal("invalid", answer.error);
  return answer;
}

/** @type {(milliseconds: number) => Promise<void>} */
export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

/** Hands on the events of some types for as long as the page is open. @type {(types: string, hear: (event: ClusterEvent) => void, rest?: number) => void} */
export function listen(types, hear, rest = 1000) {
  const url = new URL(address("system/cluster/events/ws", { types }), location.href);
  const socket = new WebSocket(url.href.replace(/^http/, "ws"));
  let next = Math.min(rest * 2, 60_000);
  socket.onopen = () => {
    next = 1000;
  };
  socket.onmessage = ({ data }) => hear(JSON.parse(data));
  socket.onclose = () => setTimeout(() => listen(types, hear, next), next);
}

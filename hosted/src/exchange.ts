// One HTTP request that waits for its response.

import { Writer } from "./codec.ts";

const DRAIN_BYTES = 16 << 20;
const DRAIN_MILLIS = 5000;

export function response(status: number, type: string, body: BodyInit | null): Response {
  const headers = { "content-type": type, "x-content-type-options": "nosniff", "cache-control": "no-store" };
  return new Response(body, { status, headers });
}

/** The host's own refusals are no verdicts: a request has not reached the module, or its fate is unknown. */
export const REFUSALS = {
  stopped: () => refusal(503, "unavailable", "the hosted member has stopped, and its log says why; try again"),
  bucket: () => refusal(503, "unavailable", "the hosted member's bucket has failed; try again"),
  busy: () => refusal(429, "too_many", "too many requests; try again in a minute"),
  longHead: () => refusal(413, "size", "the request's path and headers are too long"),
};

function refusal(status: number, err: string, message: string): Response {
  return response(status, "application/json", JSON.stringify({ err, message }));
}

export class Exchange {
  respond: (response: Response | Promise<Response>) => void = () => {};
  readonly response = new Promise<Response>((resolve) => {
    this.respond = resolve;
  });
  #body: ReadableStreamDefaultReader<Uint8Array> | undefined;

  constructor(request: Request) {
    this.#body = request.body?.getReader();
  }

  /** The body, unless it is longer than `limit`. */
  async read(limit: number, millis: number): Promise<Uint8Array | undefined> {
    const body = new Writer();
    const isWhole = await this.#consume(limit, millis, (piece) => body.raw(piece));
    return isWhole ? body.copyTo(new Uint8Array(body.length)) : undefined;
  }

  /** Discards the rest of the body. A client that is answered while it is still sending would see a reset. */
  async drain(): Promise<void> {
    await this.#consume(DRAIN_BYTES, DRAIN_MILLIS, () => {}).catch(() => {});
  }

  async #consume(limit: number, millis: number, take: (piece: Uint8Array) => void): Promise<boolean> {
    const body = this.#body;
    if (!body) return true;
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = true;
      body.cancel().catch(() => {});
    }, millis);
    try {
      for (let left = limit; left >= 0; ) {
        const { value } = await body.read();
        if (isLate) throw new Error("the body is late");
        if (!value) return true;
        left -= value.length;
        take(value);
      }
      return false;
    } finally {
      clearTimeout(timer);
    }
  }
}

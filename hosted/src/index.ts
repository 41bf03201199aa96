// The hosted member on Cloudflare: a Worker that passes every request to one Durable Object. See docs/hosted.md.

import compiled from "../covey.wasm";
import { REFUSALS } from "./exchange.ts";
import { type Env, Instance } from "./instance.ts";

export class Directory implements DurableObject {
  #storage: DurableObjectStorage;
  #env: Env;
  #instance: Instance | undefined;

  constructor({ storage }: Pick<DurableObjectState, "storage">, env: Env) {
    [this.#storage, this.#env] = [storage, env];
  }

  fetch(request: Request): Promise<Response> {
    return this.#open().serve(request);
  }

  alarm(): Promise<void> {
    return this.#open().ring();
  }

  #open(): Instance {
    if (!this.#instance || this.#instance.hasStopped) this.#instance = new Instance(compiled, this.#storage, this.#env);
    return this.#instance;
  }
}

export default {
  fetch(request, env) {
    // The platform may reset the object at any time, which a client must not take for a verdict.
    return env.DIRECTORY.getByName("directory")
      .fetch(request)
      .catch((cause) => {
        console.error(`the Durable Object has failed: ${cause}`);
        return REFUSALS.stopped();
      });
  },
} satisfies ExportedHandler<Env>;

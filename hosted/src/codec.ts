// The ABI's encoding: little-endian integers, and blobs that follow their 32-bit length.

export const encoder = new TextEncoder();
export const decoder = new TextDecoder();

export class Reader {
  #bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  u32(): number {
    return this.#view(4).getUint32(0, true);
  }

  /** A time. Those fit in a number. */
  u64(): number {
    return Number(this.#view(8).getBigUint64(0, true));
  }

  blob(): Uint8Array {
    return this.#take(this.u32());
  }

  text(): string {
    return decoder.decode(this.blob());
  }

  list<T>(item: () => T): T[] {
    return Array.from({ length: this.u32() }, item);
  }

  #view(length: number): DataView {
    const { buffer, byteOffset } = this.#take(length);
    return new DataView(buffer, byteOffset, length);
  }

  #take(length: number): Uint8Array {
    if (length > this.#bytes.length) throw new Error("a message of the module is cut short");
    const taken = this.#bytes.subarray(0, length);
    this.#bytes = this.#bytes.subarray(length);
    return taken;
  }
}

/** Gathers pieces, so that each is copied once: into the module's memory. */
export class Writer {
  length = 0;
  #pieces: Uint8Array[] = [];

  u32(number: number): this {
    const piece = new Uint8Array(4);
    new DataView(piece.buffer).setUint32(0, number, true);
    return this.raw(piece);
  }

  u64(number: number): this {
    return this.u32(number % 2 ** 32).u32(Math.floor(number / 2 ** 32));
  }

  blob(value: Uint8Array | string): this {
    const bytes = typeof value === "string" ? encoder.encode(value) : value;
    return this.u32(bytes.length).raw(bytes);
  }

  raw(piece: Uint8Array): this {
    this.#pieces.push(piece);
    this.length += piece.length;
    return this;
  }

  copyTo(target: Uint8Array): Uint8Array {
    let offset = 0;
    for (const piece of this.#pieces) {
      target.set(piece, offset);
      offset += piece.length;
    }
    return target;
  }
}

// What goes into a step and what comes out. crates/hosted/src/events.rs has the same, and says what each means.

export type Input =
  | {
      is: "request";
      id: number;
      method: string;
      target: string;
      headers: [string, string][];
      address: string;
      tls: boolean;
    }
  | { is: "message"; id: number; text: boolean }
  | { is: "closed"; id: number }
  | { is: "done"; ticket: number; result: unknown }
  | { is: "failed"; ticket: number; cause: string }
  | { is: "alarm" };

export type Output =
  | { is: "respond"; id: number; status: number }
  | { is: "stream"; id: number; key: string; offset: number; length: number }
  | { is: "accept"; id: number; limit: number }
  | { is: "widen"; id: number; limit: number }
  | { is: "send"; id: number; text: boolean }
  | { is: "close"; id: number; code: number; reason: string }
  | { is: "errand"; ticket: number; errand: Errand }
  | { is: "alarm"; at: number };

export type Errand = { is: "read_body"; id: number; limit: number; millis: number } | BucketErrand;

export type BucketErrand =
  | { is: "put"; key: string; sha256: string }
  | { is: "find"; keys: string[] }
  | { is: "list"; prefix: string; after: string };

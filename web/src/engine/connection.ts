/** The main thread's end of the worker. */

import type { Status } from "./api";
import { SteerscopeError } from "./errors";
import type { Argument, Calls, Reply, Result, Update } from "./protocol";

interface OpenCall {
  resolve(result: never): void;
  reject(error: unknown): void;
  onUpdate?(update: Update): void;
}

export class Connection {
  /** The worker sends the first before `load` ends. */
  status!: Status;
  private readonly worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  private readonly open = new Map<number, OpenCall>();
  private lastId = 0;
  private closedBy: unknown;

  constructor() {
    this.worker.onmessage = ({ data }: MessageEvent<Reply>) => this.receive(data);
    this.worker.onerror = ({ message }) =>
      this.close(
        message
          ? new SteerscopeError("internal", `The model's worker failed: ${message}`)
          : new SteerscopeError(
              "download",
              "The model's script did not load. Check the connection and reload.",
            ),
      );
  }

  start<Kind extends keyof Calls>(kind: Kind, argument: Argument<Kind>, onUpdate?: OpenCall["onUpdate"]) {
    const id = ++this.lastId;
    const result = new Promise<Result<Kind>>((resolve, reject) => {
      if (this.closedBy) throw this.closedBy;
      this.worker.postMessage({ kind, id, argument });
      this.open.set(id, { resolve, reject, onUpdate });
    });
    return { id, result };
  }

  call<Kind extends keyof Calls>(kind: Kind, argument: Argument<Kind>): Promise<Result<Kind>> {
    return this.start(kind, argument).result;
  }

  abort(id: number): void {
    this.call("abort", id).catch(() => {}); // A closed worker has nothing left to abort.
  }

  /** Ending the worker frees all that it holds, on the GPU too. */
  close(reason: unknown): void {
    this.closedBy ??= reason;
    this.worker.terminate();
    for (const call of this.open.values()) call.reject(this.closedBy);
    this.open.clear();
  }

  private receive(reply: Reply): void {
    if (reply.kind === "status") {
      this.status = reply.status;
    } else if (reply.kind === "fatal") {
      this.close(new SteerscopeError(reply.failure.code, reply.failure.message));
    } else if (reply.kind === "progress" || reply.kind === "step") {
      this.open.get(reply.id)?.onUpdate?.(reply);
    } else {
      const call = this.open.get(reply.id);
      this.open.delete(reply.id);
      if (reply.kind === "result") call?.resolve(reply.result as never);
      else call?.reject(new SteerscopeError(reply.failure.code, reply.failure.message));
    }
  }
}

/** onnxruntime, which can do only one thing at a time. */

import type * as Ort from "onnxruntime-web";
import type { BackendName } from "../api";
import { SteerscopeError } from "../errors";
import { Queue } from "../queue";

export type Session = Ort.InferenceSession;
export type SessionOptions = Ort.InferenceSession.SessionOptions;
export type Tensor = Ort.Tensor;
export type Tensors = Record<string, Tensor>;

const queue = new Queue();

export class Runtime {
  private readonly sessions = new Set<Session>();

  private constructor(
    readonly ort: typeof Ort,
    private readonly common: SessionOptions,
  ) {}

  /** The WebGPU build cannot look up 4-bit embeddings on the CPU, so each back end has its own. */
  static async open(
    backend: BackendName,
    wasm: Promise<Uint8Array>,
    common: SessionOptions,
  ): Promise<Runtime> {
    const module = backend === "cpu" ? import("onnxruntime-web/wasm") : import("onnxruntime-web/webgpu");
    const [ort, wasmBinary] = await Promise.all([module.catch(didNotArrive), wasm]);
    // Threads would need headers that static hosts do not send.
    Object.assign(ort.env.wasm, { wasmBinary, numThreads: 1 });
    ort.env.logLevel = "error";
    return new Runtime(ort, { logSeverityLevel: 3, ...common });
  }

  async session(graph: Uint8Array, options: SessionOptions = {}): Promise<Session> {
    const session = await queue.run(() =>
      this.ort.InferenceSession.create(graph, { ...this.common, ...options }),
    );
    this.sessions.add(session);
    return session;
  }

  /** Outputs are written to `fetches`, where that is given. */
  run(session: Session, feeds: Tensors, fetches?: Tensors): Promise<Tensors> {
    return this.alone(() => (fetches ? session.run(feeds, fetches) : session.run(feeds)));
  }

  alone<T>(task: () => Promise<T>): Promise<T> {
    return queue.run(task);
  }

  async release(sessions: Session[] = [...this.sessions]): Promise<void> {
    for (const session of sessions) {
      if (this.sessions.delete(session)) await queue.run(() => session.release());
    }
  }

  floats(values: Float32Array, ...shape: number[]): Tensor {
    return new this.ort.Tensor("float32", values, shape);
  }

  allFloats(arrays: Record<string, { values: Float32Array; shape: number[] }>): Tensors {
    return Object.fromEntries(
      Object.entries(arrays).map(([name, { values, shape }]) => [name, this.floats(values, ...shape)]),
    );
  }

  integers(values: ArrayLike<number>, ...shape: number[]): Tensor {
    return new this.ort.Tensor("int32", Int32Array.from(values), shape);
  }
}

function didNotArrive(): never {
  throw new SteerscopeError("download", "The model's runtime did not load. Check the connection and reload.");
}

/** Those of `tensors` that the session takes. */
export function inputsOf(session: Session, tensors: Tensors): Tensors {
  return Object.fromEntries(
    session.inputNames.flatMap((name) => (name in tensors ? [[name, tensors[name]]] : [])),
  );
}

export function cacheNames(layers: number): string[] {
  return Array.from({ length: layers }, (_, layer) => [`${layer}.key`, `${layer}.value`]).flat();
}

/** Holds the back end, and moves to the next route when this one turns out to compute wrongly. */

import type { Status } from "./api";
import type { Backend, BackendSettings } from "./backend/backend";
import { CpuBackend } from "./backend/cpu";
import { SteerscopeError } from "./errors";
import { GpuBackend } from "./gpu/backend";
import { WrongAnswer } from "./gpu/known-answer";
import type { Route } from "./plan";

export class Supervisor {
  private opening: Promise<Backend> | undefined;
  private backend: Backend | undefined;
  private readonly notices: string[] = [];

  constructor(
    private readonly routes: Route[],
    private readonly settings: BackendSettings,
    private readonly onChange: () => void,
  ) {}

  get status(): Omit<Status, "cached" | "sliders"> {
    const replay = this.backend?.replay ?? false;
    const lostReplay = this.routes[0].backend === "webgpu" && this.settings.replay && !replay;
    const slower = "The fast path failed its check on this GPU, so a slower one is in use.";
    return { ...this.routes[0], replay, notices: lostReplay ? [...this.notices, slower] : this.notices };
  }

  async start(): Promise<void> {
    await this.ready();
  }

  /** Runs the task, and again on the next route if need be. Callers take turns. */
  async use<T>(task: (backend: Backend) => Promise<T>): Promise<T> {
    for (;;) {
      const backend = await this.ready();
      const replayed = backend.replay;
      try {
        return await task(backend);
      } catch (error) {
        this.leaveRouteOrThrow(error);
        this.opening = this.open(backend);
        await this.opening;
      } finally {
        if (backend.replay !== replayed) this.onChange();
      }
    }
  }

  /** For a task that changes nothing. It needs no turn, so it can run in the middle of a reply. */
  async read<T>(task: (backend: Backend) => Promise<T>): Promise<T> {
    for (;;) {
      const opening = this.ready();
      const [outcome] = await Promise.allSettled([task(await opening)]);
      // A back end that was replaced meanwhile may have lost its weights halfway.
      if (opening !== this.opening) continue;
      if (outcome.status === "rejected") throw outcome.reason;
      return outcome.value;
    }
  }

  private ready(): Promise<Backend> {
    this.opening ??= this.open();
    return this.opening;
  }

  private async open(replaced?: Backend): Promise<Backend> {
    try {
      await replaced?.dispose();
      this.backend = await this.firstThatWorks();
      this.onChange();
      return this.backend;
    } catch (error) {
      this.opening = undefined; // A fallback needs files of its own, which the next call may be able to fetch.
      throw error;
    }
  }

  private async firstThatWorks(): Promise<Backend> {
    for (;;) {
      const { backend, precision } = this.routes[0];
      try {
        return await (backend === "cpu"
          ? CpuBackend.open(this.settings)
          : GpuBackend.open(this.settings, precision));
      } catch (error) {
        this.leaveRouteOrThrow(error);
      }
    }
  }

  private leaveRouteOrThrow(error: unknown): void {
    const [current, next] = this.routes;
    const overflowed =
      error instanceof SteerscopeError && error.code === "not-finite" && current.precision === "float16";
    if (!next || !(overflowed || error instanceof WrongAnswer)) throw error;
    const cause = overflowed ? "The model's activations overflowed float16." : (error as WrongAnswer).message;
    this.notices.push(
      `${cause} It now runs ${next.backend === "cpu" ? "on the CPU, slowly" : "in float32"}.`,
    );
    this.routes.shift();
  }
}

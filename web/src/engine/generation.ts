/** One call of `generate`: its checked settings, its decode loop, and the residuals that it keeps. */

import type { Manifest } from "../manifest";
import { RAW_LENS } from "../raw-lens";
import type { RowStep, Step } from "./api";
import {
  type AnyLens,
  allFinite,
  type Backend,
  lensAt,
  type RowSteering,
  type StepInput,
  type StepOutput,
} from "./backend/backend";
import {
  checkChoice,
  checkIndices,
  checkInteger,
  checkList,
  checkNames,
  checkNumber,
  MAX_ROWS,
  PROMPT_OPTIONS,
} from "./checks";
import { RowCompiler } from "./edits";
import { SteerscopeError } from "./errors";
import { LoopGuard } from "./loop-guard";
import { gumbelNoise } from "./noise";
import type { Pace } from "./pace";
import type { GenerateSettings } from "./protocol";
import { Readers } from "./readers";
import type { Sliders } from "./sliders";
import type { Text, TextStream } from "./text";

const OPTIONS: (keyof GenerateSettings)[] = [
  ...PROMPT_OPTIONS,
  "rows",
  "read",
  "layers",
  "maxTokens",
  "lens",
  "autoLens",
  "forceTokens",
  "temperature",
  "seed",
  "repetitionPenalty",
  "loopGuard",
];
/** Added to a banned token's logit. Not all GPUs compute with infinity. */
const BAN = -1e30;

interface Row {
  text: TextStream;
  guard: LoopGuard;
  finished: boolean;
}

/** The name of the lens that these settings ask for. Without one, the raw lens is ready and goes unused. */
export function lensToStream({ lens = true }: GenerateSettings, { lenses }: Manifest): string {
  checkChoice("lens", lens, [true, false, "auto", ...Object.keys(lenses)]);
  return typeof lens === "string" && lens !== "auto" ? lens : RAW_LENS;
}

export class Generation {
  aborted = false;
  private readonly steering: RowSteering[];
  private readonly readers: Readers;
  private readonly rows: Row[];
  private readonly forced: number[];
  private readonly maxTokens: number;
  private readonly streams: boolean | "auto";
  private readonly temperature: number;
  private readonly seed: number;
  private readonly penalty: number;
  /** For each step so far. */
  private readonly history: { tokens: number[]; residuals: Float32Array }[] = [];

  constructor(
    readonly run: number,
    private readonly promptIds: number[],
    settings: GenerateSettings,
    private readonly manifest: Manifest,
    sliders: Sliders,
    text: Text,
    /** The one that `lensToStream` names. */
    private readonly streamed: AnyLens,
  ) {
    const { network, decoding } = manifest;
    checkNames("An option's name", settings, OPTIONS);
    const {
      rows = [{}],
      forceTokens = [],
      lens = true,
      autoLens = lens === "auto",
      temperature = 0,
    } = settings;
    this.forced = checkIndices("forceTokens", forceTokens, network.tokenCount, network.contextLength);
    const wanted = settings.maxTokens ?? (forceTokens.length || decoding.maxTokens);
    const room = network.contextLength - promptIds.length + 1;
    this.maxTokens = Math.min(checkInteger("maxTokens", wanted, 1, Number.MAX_SAFE_INTEGER), room);
    const moved = sliders.checkMoves(settings.layers ?? {});
    // The reply's last token is chosen, but never run.
    const runLength = promptIds.length + this.maxTokens - 1;
    const compiler = new RowCompiler(network, sliders, promptIds.length, runLength, moved);
    this.steering = checkList("rows", rows, 1, MAX_ROWS).map((row) => compiler.compile(row));
    this.readers = new Readers(settings.read ?? {}, sliders, moved);
    const loopGuard = settings.loopGuard ?? settings.repetitionPenalty == null;
    checkChoice("loopGuard", loopGuard, [true, false]);
    const limits = loopGuard ? decoding.repeatLimits : [];
    this.rows = rows.map(() => ({ text: text.stream(), guard: new LoopGuard(limits), finished: false }));
    checkChoice("autoLens", autoLens, [true, false]);
    this.streams = lens !== false && (autoLens ? "auto" : true);
    this.temperature = checkNumber("temperature", temperature, 0, 100);
    this.seed = checkInteger(
      "seed",
      settings.seed ?? crypto.getRandomValues(new Uint32Array(1))[0],
      0,
      2 ** 32 - 1,
    );
    this.penalty = checkNumber("repetitionPenalty", settings.repetitionPenalty ?? 1, 1, 100);
  }

  get rowCount(): number {
    return this.rows.length;
  }

  /** Called again after an overflow, it feeds the new back end the tokens so far and goes on from there. */
  async decode(backend: Backend, pace: Pace, emit: (step: Step) => void): Promise<void> {
    if (this.aborted) return;
    const decoder = await backend.begin(
      this.promptIds.slice(0, -1),
      this.steering,
      this.penalty > 1,
      this.streamed,
    );
    const inFlight: Promise<StepOutput>[] = [];
    let lastArrival = 0;
    // Steps that are left in flight need no waiting for: the next run's queue up behind them.
    for (let index = 0; !this.aborted && this.rows.some((row) => !row.finished); index++) {
      const ahead = Math.min(pace.stepsInFlight(decoder.lookahead, index), this.horizon - index);
      while (inFlight.length < ahead) {
        const lens = this.streams === "auto" ? pace.affordsLens : this.streams;
        const pending = decoder.step(this.inputAt(index + inFlight.length, lens));
        pending.catch(() => {}); // It is thrown when its turn comes.
        inFlight.push(pending);
      }
      let output = await (inFlight.shift() as Promise<StepOutput>);
      if (index > 1) pace.record(output.lens !== null, performance.now() - lastArrival);
      const isNew = index === this.history.length;
      const guarded = isNew ? this.choseBanned(output) : [];
      // The step ran without the bans, so only now is it known that the guard overrules the model.
      if (guarded.includes(true))
        output = await decoder.step(this.inputAt(index, output.lens !== null, true));
      lastArrival = performance.now();
      if (isNew && !this.aborted) emit(this.accept(output, guarded, backend));
    }
  }

  /** Flat [levels, hidden] for each of those steps. */
  residuals(row: number, steps: number[]): Float32Array[] {
    checkInteger("row", row, 0, this.rows.length - 1);
    return checkIndices("steps", steps, this.history.length).map((step) =>
      this.rowOf(this.history[step].residuals, row),
    );
  }

  /** How many steps may have been started. None may follow one that the loop guard might run again. */
  private get horizon(): number {
    const safe = this.rows.flatMap(({ guard, finished }) => (finished ? [] : guard.safeSteps));
    const firstUnsafe = Math.max(this.history.length + Math.min(...safe), this.forced.length);
    return Math.min(firstUnsafe + 1, this.maxTokens);
  }

  /** For each row. */
  private choseBanned({ chosen }: StepOutput): boolean[] {
    const isForced = this.history.length < this.forced.length;
    return this.rows.map(
      ({ guard, finished }, at) => !finished && !isForced && guard.banned.includes(chosen[at]),
    );
  }

  private inputAt(index: number, withLens: boolean, withBans = false): StepInput {
    const given = index === 0 ? this.promptIds.at(-1) : this.forced[index - 1];
    return {
      tokens: given === undefined ? (this.history[index - 1]?.tokens ?? null) : this.rows.map(() => given),
      position: this.promptIds.length - 1 + index,
      // The penalty is for the token being fed, and the first of those belongs to the prompt.
      penalty: index === 0 ? 1 : this.penalty,
      offsets: this.temperature > 0 || withBans ? this.offsetsAt(index, withBans) : null,
      lens: withLens ? this.streamed : null,
    };
  }

  private offsetsAt(index: number, withBans: boolean): Float32Array {
    const size = this.manifest.network.paddedTokenCount;
    const noise = this.temperature > 0 ? gumbelNoise(this.seed, index, this.temperature, size) : [];
    const offsets = new Float32Array(this.rows.length * size);
    for (const [row, { guard }] of this.rows.entries()) {
      offsets.set(noise, row * size);
      if (withBans) for (const id of guard.banned) offsets[row * size + id] = BAN;
    }
    return offsets;
  }

  private accept({ chosen, residuals, lens }: StepOutput, guarded: boolean[], { precision }: Backend): Step {
    const { tokenizer } = this.manifest;
    const index = this.history.length;
    if (
      this.rows.some(({ finished }, row) => !finished && !allFinite(this.rowOf(residuals, row), precision))
    ) {
      const message = `The model's activations overflowed ${precision}, so the reply was stopped.`;
      throw new SteerscopeError("not-finite", `${message} Weaker steering may help.`);
    }
    const isForced = index < this.forced.length;
    const tokens = Array.from(chosen, (id) => (isForced ? this.forced[index] : id));
    this.history.push({ tokens, residuals });

    const rows = this.rows.map((row, at): RowStep => {
      if (row.finished) return { id: null, text: "", finish: null, guarded: false, lens: null, readings: {} };
      const id = tokens[at];
      row.guard.record(id);
      const stops = !isForced && tokenizer.endIds.includes(id);
      const finish = stops ? "stop" : index + 1 === this.maxTokens ? "length" : null;
      row.finished = finish !== null;
      const text = stops ? "" : row.text.push(id);
      const readings = this.readers.read(this.rowOf(residuals, at));
      return {
        id,
        text,
        finish,
        guarded: guarded[at],
        lens: lens && lensAt(lens, at, this.rows.length),
        readings,
      };
    });
    return { run: this.run, index, rows };
  }

  private rowOf(residuals: Float32Array, row: number): Float32Array {
    const size = residuals.length / this.rows.length;
    return residuals.subarray(row * size, (row + 1) * size);
  }
}

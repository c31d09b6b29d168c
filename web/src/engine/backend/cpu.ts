/** The WebAssembly back end: the same model, one ordinary run at a time. */

import type { Manifest, Network } from "../../manifest";
import { headTensors } from "../head";
import { loadedSize } from "../loader";
import {
  type Backend,
  type BackendSettings,
  type Decoder,
  type HeadPart,
  ONE_AT_A_TIME,
  type RowSteering,
  type StepInput,
  type StepOutput,
} from "./backend";
import { Readout, type ReadoutParts } from "./readout";
import { cacheNames, inputsOf, Runtime, type Session, type Tensors } from "./runtime";
import { actingBefore, type EditedPrompt, EditTable, sharedLength } from "./terms";

const PROMPT_SLICE = 256;
/** As floats these take 2 GB, and more while they are unpacked, of the 4 GB that WebAssembly has. */
const MOST_TO_UNPACK = 290e6;
/** With this setting, onnxruntime unpacks the weights once, as a constant. */
const UNPACK_ONCE = { session: { disable_quant_qdq: "1" } };

/** Nothing else here gives the worker a chance to hear of an abort. */
const hearMessages = () => new Promise((resolve) => setTimeout(resolve));

/** A prompt that has been run, for one row. */
interface Prefix extends EditedPrompt {
  cache: Tensors;
  residuals: Float32Array;
}

const NO_PREFIX: Prefix = { ids: [], terms: [], cache: {}, residuals: new Float32Array() };

export class CpuBackend implements Backend {
  readonly precision = "float32";
  readonly replay = false;
  /** The last run's. Rows that edit the prompt alike share one. */
  private prefixes: Prefix[] = [];
  private readonly network: Network;
  private takesEdits = false;

  private constructor(
    private readonly runtime: Runtime,
    /** Missing after a session could not be made, until the next run makes one. */
    private session: Session | undefined,
    readonly readout: Readout,
    /** A copy of the head's tensors, if the site has words. Those in WebAssembly are out of reach. */
    private readonly head: Map<string, Uint8Array>,
    private readonly settings: BackendSettings,
  ) {
    this.network = settings.manifest.network;
  }

  static async open(settings: BackendSettings): Promise<CpuBackend> {
    const { loader, manifest } = settings;
    const [runtime, graphs, externalData] = await Promise.all([
      Runtime.open("cpu", loader.bytes(manifest.runtime.cpu), { executionProviders: ["wasm"] }),
      loader.all(manifest.network.graphs.cpu),
      readWeights(settings),
    ]);
    const step = await runtime.session(graphs[stepName(manifest.network)], {
      externalData,
      extra: UNPACK_ONCE,
    });
    const parts = readoutParts(runtime, await runtime.session(graphs.readout, { externalData }));
    const readout = new Readout(runtime, manifest.network, parts);
    return new CpuBackend(runtime, step, readout, headAmong(externalData, manifest), settings);
  }

  async begin(cachedIds: number[], steering: RowSteering[]): Promise<Decoder> {
    const prefixes = await this.runPrompts(steering.map(({ terms }) => ({ ids: cachedIds, terms })));
    const rows = steering.length;
    const table = new EditTable(steering.map(({ terms }) => terms));
    let state = { ...this.freshState(cachedIds.length, prefixes), ...this.steeringInputs(steering, table) };
    let latest: { position: number; outputs: Tensors } | undefined;
    const step = async ({ tokens, position, penalty, offsets, lens }: StepInput): Promise<StepOutput> => {
      await hearMessages();
      if (latest && position > latest.position) {
        state = { ...state, ...this.cacheOf(latest.outputs), penalties: latest.outputs.next_penalties };
      }
      const fed = tokens ?? (latest?.outputs.chosen.data as Int32Array);
      const outputs = await this.run(state, table, fed, rows, position, penalty, offsets);
      latest = { position, outputs };
      const residuals = outputs.residuals.data as Float32Array;
      return {
        chosen: outputs.chosen.data as Int32Array,
        residuals,
        lens: lens && (await this.readout.readJoined(residuals, lens)),
      };
    };
    return { lookahead: ONE_AT_A_TIME, step };
  }

  async residuals(prompt: EditedPrompt): Promise<Float32Array> {
    await hearMessages();
    const [{ residuals }] = await this.runPrompts([prompt]);
    return residuals.subarray(0, prompt.ids.length * this.positionSize);
  }

  async readHead(parts: HeadPart[]): Promise<Uint8Array[]> {
    return parts.map(({ name, offset, size }) =>
      (this.head.get(name) as Uint8Array).slice(offset, offset + size),
    );
  }

  dispose(): Promise<void> {
    return this.runtime.release();
  }

  private get positionSize(): number {
    return (this.network.layers + 1) * this.network.hiddenSize;
  }

  /** The old one goes first: each session holds its own copy of the weights, and two may not fit. */
  private async replaceSession(takesEdits: boolean): Promise<void> {
    const { runtime, settings, network } = this;
    const graphs = takesEdits ? network.graphs.editing.cpu : network.graphs.cpu;
    const [graph, externalData] = await Promise.all([
      settings.loader.bytes(graphs[stepName(network)]),
      readWeights(settings),
    ]);
    if (this.session) await runtime.release([this.session]);
    this.session = undefined;
    this.session = await runtime.session(graph, { externalData, extra: UNPACK_ONCE });
    this.takesEdits = takesEdits;
  }

  private async runPrompts(prompts: EditedPrompt[]): Promise<Prefix[]> {
    const edits = prompts.some(({ terms }) => terms.length > 0);
    // The editing session stays, since going back would load the weights again.
    if (!this.session || (edits && !this.takesEdits)) await this.replaceSession(edits);
    const prefixes: Prefix[] = [];
    for (const prompt of prompts)
      prefixes.push(await this.runPrompt(prompt, [...prefixes, ...this.prefixes]));
    this.prefixes = prefixes;
    return prefixes;
  }

  /** Runs only what follows the longest part that the prompt shares with a known one, edits included. */
  private async runPrompt(prompt: EditedPrompt, known: Prefix[]): Promise<Prefix> {
    const lengths = known.map((prefix) => sharedLength(prompt, prefix));
    const shared = Math.max(0, ...lengths);
    const prefix = known[lengths.indexOf(shared)] ?? NO_PREFIX;
    const { ids } = prompt;
    if (shared === ids.length) return prefix;
    const residuals = new Float32Array(ids.length * this.positionSize);
    residuals.set(prefix.residuals.subarray(0, shared * this.positionSize));
    const terms = actingBefore(ids.length, prompt.terms);
    const table = new EditTable([terms]);
    const state = {
      ...this.freshState(shared, [prefix]),
      ...this.steeringInputs([{ added: new Map(), terms }], table),
    };
    let cache: Tensors = {};
    for (let start = shared; start < ids.length; start += PROMPT_SLICE) {
      const slice = ids.slice(start, start + PROMPT_SLICE);
      const outputs = await this.run({ ...state, ...cache }, table, slice, 1, start);
      residuals.set(outputs.residuals.data as Float32Array, start * this.positionSize);
      cache = this.cacheOf(outputs);
    }
    return { ids, terms, cache, residuals };
  }

  private steeringInputs(steering: RowSteering[], table: EditTable): Tensors {
    const { layers, hiddenSize } = this.network;
    const { runtime } = this;
    const rows = steering.length;
    const vectors = new Float32Array(rows * layers * hiddenSize);
    for (const [row, { added }] of steering.entries()) {
      for (const [layer, sum] of added) vectors.set(sum, (row * layers + layer) * hiddenSize);
    }
    return {
      steering_vec: runtime.floats(vectors, rows, layers, hiddenSize),
      steering_scale: runtime.floats(new Float32Array(rows).fill(1), rows),
      edit_layers: runtime.integers(table.layers, table.layers.length),
      ...runtime.allFloats(table.constants(hiddenSize)),
    };
  }

  /** A row for each prefix, which has seen its first `length` tokens. */
  private freshState(length: number, prefixes: Prefix[]): Tensors {
    const { layers, kvHeads, headSize, paddedTokenCount } = this.network;
    const { runtime } = this;
    const rows = prefixes.length;
    const state: Tensors = {
      penalties: runtime.floats(new Float32Array(rows * paddedTokenCount).fill(1), rows, paddedTokenCount),
    };
    const headValues = length * headSize;
    for (const name of cacheNames(layers)) {
      const past = new Float32Array(rows * kvHeads * headValues);
      for (let head = 0; head * headValues < past.length; head++) {
        const prefix = prefixes[Math.floor(head / kvHeads)];
        const source = prefix.cache[`past.${name}`].data as Float32Array;
        const start = (head % kvHeads) * prefix.ids.length * headSize;
        past.set(source.subarray(start, start + headValues), head * headValues);
      }
      state[`past.${name}`] = runtime.floats(past, rows, kvHeads, length, headSize);
    }
    return state;
  }

  private run(
    state: Tensors,
    table: EditTable,
    ids: ArrayLike<number>,
    rows: number,
    position: number,
    penalty = 1,
    offsets: Float32Array | null = null,
  ): Promise<Tensors> {
    const { runtime } = this;
    const positions = ids.length / rows;
    const tokens = this.network.paddedTokenCount;
    const feeds = {
      ...state,
      ...runtime.allFloats(table.strengths(position, positions)),
      input_ids: runtime.integers(ids, rows, positions),
      last_position: runtime.integers(new Int32Array(rows).fill(position + positions - 1), rows),
      total_length: runtime.integers([position + positions], 1),
      penalty: runtime.floats(Float32Array.of(penalty), 1),
      offsets: runtime.floats(offsets ?? new Float32Array(rows * tokens), rows, tokens),
    };
    const session = this.session as Session;
    return runtime.run(session, inputsOf(session, feeds));
  }

  private cacheOf(outputs: Tensors): Tensors {
    const names = cacheNames(this.network.layers);
    return Object.fromEntries(names.map((name) => [`past.${name}`, outputs[`present.${name}`]]));
  }
}

/** Unpacked weights run many times faster, but a phone would close the tab. */
function stepName({ weights }: Network) {
  const { deviceMemory = 8, userAgent } = navigator as Navigator & { deviceMemory?: number };
  const hasRoom =
    weights.asset.size <= MOST_TO_UNPACK && deviceMemory >= 8 && !/Mobi|Android/.test(userAgent);
  return hasRoom ? "unpackedStep" : "step";
}

/** A closure made inside `open` would keep a second copy of the weights alive. */
function readoutParts(runtime: Runtime, session: Session): ReadoutParts {
  return {
    openSession: async () => session,
    weights: {},
    arraysOf: (lens) =>
      runtime.allFloats(Object.fromEntries(Array.from(lens.inputs(), (array) => [array.name, array]))),
  };
}

function headAmong(files: { path: string; data: Uint8Array }[], { network, words }: Manifest) {
  const names = words ? headTensors(network).map(({ name }) => name) : [];
  return new Map(files.filter(({ path }) => names.includes(path)).map(({ path, data }) => [path, data]));
}

async function readWeights({ loader, manifest: { network } }: BackendSettings) {
  const files = new Map(
    network.weights.tensors.map((tensor) => [tensor.name, new Uint8Array(loadedSize(tensor, "float32"))]),
  );
  for await (const parts of loader.tensorParts(network.weights, "float32")) {
    for (const { tensor, offset, bytes } of parts) files.get(tensor.name)?.set(bytes, offset);
  }
  return Array.from(files, ([path, data]) => ({ path, data }));
}

/** The WebGPU back end: one set of weights, one prefill, and a checked decoder for each shape of run. */

import { RAW_LENS } from "../../raw-lens";
import type { Precision } from "../api";
import {
  type AnyLens,
  type Backend,
  type BackendSettings,
  type Decoder,
  type HeadPart,
  type LensReader,
  lensAt,
  type RowSteering,
} from "../backend/backend";
import { Readout } from "../backend/readout";
import { Runtime, type SessionOptions } from "../backend/runtime";
import { actingBefore, type EditedPrompt, layersOf, tableLayers } from "../backend/terms";
import type { FittedLens } from "../lenses";
import type { GpuContext } from "./context";
import { GpuDecoder } from "./decoder";
import { lookaheadOn, watch } from "./device";
import {
  asWrongAnswer,
  checkEditingPrefill,
  checkFittedLens,
  checkKnownAnswer,
  WrongAnswer,
} from "./known-answer";
import { asTensors, Memory } from "./memory";
import { Prefill } from "./prefill";
import { groupSizes, RowGroups } from "./row-groups";
import { shortPrefillSession } from "./short-prefill";
import { allocateWeights, lensUploader, readWeights, uploadWeights } from "./weights";

/** How many shapes of run keep their decoders, each of which holds a cache of its own. */
const KEPT_SHAPES = 2;

const SESSION_OPTIONS: SessionOptions = {
  // Given as the plain string "webgpu", the provider silently leaves graph capture off.
  executionProviders: [{ name: "webgpu", enableMatmulFp32Accumulation: true }],
  // The graphs come fused. This level is what folds their constants.
  graphOptimizationLevel: "basic",
};

export class GpuBackend implements Backend {
  readonly precision: Precision;
  readonly readout: LensReader;
  replay: boolean;
  /** The most recently used is last. */
  private kept: RowGroups[] = [];
  private steeredLayers: Set<number>;
  private penalises = false;
  /** Every decoder can stream these, and the raw lens. */
  private readonly lenses = new Set<FittedLens>();

  private constructor(
    private readonly gpu: GpuContext,
    private readonly prefill: Prefill,
    private readonly unwatch: () => void,
    settings: BackendSettings,
  ) {
    this.precision = gpu.precision;
    this.replay = settings.replay;
    this.readout = checkedReadout(gpu);
    const { network, sliders, words } = settings.manifest;
    const sliderLayers = sliders.flatMap((slider) => slider.layers);
    // With the words' layers among them, even the first word needs no new decoder.
    this.steeredLayers = new Set([network.defaultLayer, ...sliderLayers, ...(words?.layers ?? [])]);
  }

  static async open(settings: BackendSettings, precision: Precision): Promise<GpuBackend> {
    const { loader, manifest } = settings;
    const { network } = manifest;
    const [runtime, graphs] = await Promise.all([
      Runtime.open("webgpu", loader.bytes(manifest.runtime.webgpu), SESSION_OPTIONS),
      loader.all(network.graphs[precision]),
    ]);
    const prefillSession = await shortPrefillSession(runtime, graphs.prefill, network).catch((error) =>
      Promise.reject(asWrongAnswer(error, precision)),
    );
    const device = (await runtime.ort.env.webgpu.device) as GPUDevice;
    const unwatch = watch(device, settings.onFatal);
    const memory = new Memory(device);
    const lookahead = await lookaheadOn(device);
    const weights = allocateWeights(memory, network.weights, precision);
    const editingGraph: GpuContext["editingGraph"] = (name) =>
      loader.bytes(network.graphs.editing[precision][name]);
    const gpu = {
      device,
      lookahead,
      runtime,
      memory,
      network,
      precision,
      graphs,
      editingGraph,
      weights,
      arraysOf: lensUploader(memory),
    };
    const backend = new GpuBackend(gpu, new Prefill(gpu, prefillSession), unwatch, settings);

    // The decoder's shaders are compiled while the weights are still arriving.
    const uploaded = uploadWeights(memory, weights, loader.tensorParts(network.weights, precision));
    const lensArrived = settings.lens().then((lens) => void (lens !== RAW_LENS && backend.lenses.add(lens)));
    try {
      await Promise.all([
        uploaded,
        lensArrived,
        backend.addDecoders(settings.rows, [], { uploaded, lensArrived }),
      ]);
      return backend;
    } catch (error) {
      await uploaded;
      await backend.dispose();
      throw error;
    }
  }

  async begin(
    cachedIds: number[],
    steering: RowSteering[],
    penalises: boolean,
    lens: AnyLens,
  ): Promise<Decoder> {
    if (lens !== RAW_LENS && !this.lenses.has(lens)) {
      this.lenses.add(lens);
      await this.keepDecoders(0);
    }
    if (penalises && !this.penalises) {
      this.penalises = true;
      await this.keepDecoders(0);
    }
    if (steering.some(({ added }) => [...added.keys()].some((layer) => !this.steeredLayers.has(layer)))) {
      // Whoever tries one other layer will try more, and each new decoder is a pause.
      this.steeredLayers = new Set(Array(this.gpu.network.layers).keys());
      await this.keepDecoders(0);
    }
    const rows = steering.length;
    const edited = tableLayers(steering.map(({ terms }) => layersOf(terms)));
    // An exact match, so that no run pays for the edits of an earlier one.
    const groups =
      this.kept.find(
        (kept) => kept.rows === rows && `${kept.decoders[0].shape.editedLayers}` === `${edited}`,
      ) ?? (await this.addDecoders(rows, edited));
    this.kept = [...this.kept.filter((other) => other !== groups), groups];
    this.replay = groups.decoders[0].replays;
    const promptsOf = (some: RowSteering[]) => some.map(({ terms }) => ({ ids: cachedIds, terms }));
    if (edited.length > 0) await this.readyPrefillFor(promptsOf(steering));
    for (const [at, share] of groups.share(steering).entries()) {
      await this.prefill.fill(groups.decoders[at], promptsOf(share));
      groups.decoders[at].rewind(share);
    }
    return groups;
  }

  async residuals(prompt: EditedPrompt): Promise<Float32Array> {
    await this.readyPrefillFor([prompt]);
    return this.prefill.residuals(prompt);
  }

  readHead(parts: HeadPart[]): Promise<Uint8Array[]> {
    return readWeights(this.gpu.memory, this.gpu.weights, parts);
  }

  async dispose(): Promise<void> {
    this.unwatch(); // The device goes with onnxruntime's last session.
    await this.keepDecoders(0);
    await this.gpu.runtime.release();
    this.gpu.memory.free();
  }

  private async readyPrefillFor(prompts: EditedPrompt[]): Promise<void> {
    const { prefill, readout, gpu } = this;
    const edited = tableLayers(prompts.map(({ ids, terms }) => layersOf(actingBefore(ids.length, terms))));
    if (edited.length === 0) return;
    try {
      await prefill.allowEdits(edited, (layers) => checkEditingPrefill(prefill, layers, readout, gpu));
    } catch (error) {
      throw asWrongAnswer(error, this.precision);
    }
  }

  private async addDecoders(
    rows: number,
    editedLayers: number[],
    loading?: { uploaded: Promise<void>; lensArrived: Promise<void> },
  ): Promise<RowGroups> {
    await this.keepDecoders(KEPT_SHAPES - 1);
    const decoders: GpuDecoder[] = [];
    try {
      const { steeredLayers, penalises } = this;
      for (const size of groupSizes(rows)) {
        const shape = { rows: size, steeredLayers, editedLayers, penalises };
        const decoder = await GpuDecoder.open(this.gpu, shape, this.replay);
        decoders.push(decoder);
        await loading?.lensArrived;
        for (const lens of this.lenses) await decoder.addLens(lens);
      }
      await loading?.uploaded;
      for (const decoder of decoders) await this.check(decoder);
      const groups = new RowGroups(decoders);
      this.kept.push(groups);
      return groups;
    } catch (error) {
      for (const decoder of decoders) await decoder.dispose();
      const failure = asWrongAnswer(error, this.precision);
      if (!(this.replay && failure instanceof WrongAnswer)) throw failure;
      console.warn(`Replay is off. ${failure.message}`);
      this.replay = false;
      return this.addDecoders(rows, editedLayers, loading);
    }
  }

  private async check(decoder: GpuDecoder): Promise<void> {
    await checkKnownAnswer(decoder, this.prefill, this.gpu);
    const { rows } = decoder.shape;
    for (const lens of this.lenses) {
      const read = async (residuals: Float32Array) => {
        const all = await decoder.lensOf(residuals, lens);
        return Array.from({ length: rows }, (_, row) => lensAt(all, row, rows));
      };
      await checkFittedLens(lens, read, this.gpu);
    }
  }

  private async keepDecoders(count: number): Promise<void> {
    while (this.kept.length > count) {
      for (const decoder of (this.kept.shift() as RowGroups).decoders) await decoder.dispose();
    }
  }
}

/** A fitted lens must give its known answer here too, before its first reading. */
function checkedReadout(gpu: GpuContext): LensReader {
  const { runtime, network, graphs, weights } = gpu;
  const readout = new Readout(runtime, network, {
    openSession: () => runtime.session(graphs.readout),
    weights: asTensors(runtime, weights),
    arraysOf: (lens) => asTensors(runtime, gpu.arraysOf(lens)),
  });
  const checked = new Set<FittedLens>();
  return {
    async read(residuals, lens, pinned) {
      if (lens !== RAW_LENS && !checked.has(lens)) {
        await checkFittedLens(lens, (known) => readout.read([known], lens, []), gpu);
        checked.add(lens);
      }
      return readout.read(residuals, lens, pinned);
    },
  };
}

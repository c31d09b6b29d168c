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
import { shortPrefillSession } from "./short-prefill";
import { allocateWeights, lensUploader, readWeights, uploadWeights } from "./weights";

/** Each holds a cache of its own. */
const KEPT_DECODERS = 2;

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
  private decoders: GpuDecoder[] = [];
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
        backend.addDecoder(settings.rows, [], { uploaded, lensArrived }),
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
    const decoder =
      this.decoders.find(({ shape }) => shape.rows === rows && `${shape.editedLayers}` === `${edited}`) ??
      (await this.addDecoder(rows, edited));
    this.decoders = [...this.decoders.filter((other) => other !== decoder), decoder];
    this.replay = decoder.replays;
    const prompts = steering.map(({ terms }) => ({ ids: cachedIds, terms }));
    if (edited.length > 0) await this.readyPrefillFor(prompts);
    await this.prefill.fill(decoder, prompts);
    decoder.rewind(steering);
    return decoder;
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

  private async addDecoder(
    rows: number,
    editedLayers: number[],
    loading?: { uploaded: Promise<void>; lensArrived: Promise<void> },
  ): Promise<GpuDecoder> {
    await this.keepDecoders(KEPT_DECODERS - 1);
    let decoder: GpuDecoder | undefined;
    try {
      const { steeredLayers, penalises } = this;
      decoder = await GpuDecoder.open(
        this.gpu,
        { rows, steeredLayers, editedLayers, penalises },
        this.replay,
      );
      await loading?.lensArrived;
      for (const lens of this.lenses) await decoder.addLens(lens);
      await loading?.uploaded;
      await this.check(decoder);
      this.decoders.push(decoder);
      return decoder;
    } catch (error) {
      await decoder?.dispose();
      const failure = asWrongAnswer(error, this.precision);
      if (!(this.replay && failure instanceof WrongAnswer)) throw failure;
      console.warn(`Replay is off. ${failure.message}`);
      this.replay = false;
      return this.addDecoder(rows, editedLayers, loading);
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
    while (this.decoders.length > count) await this.decoders.shift()?.dispose();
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

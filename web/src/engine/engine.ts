/** The model as the worker holds it. Everything that uses the back end takes its turn here. */

import type { Manifest } from "../manifest";
import { RAW_LENS } from "../raw-lens";
import type {
  Direction,
  Edited,
  Lens,
  LensOptions,
  LensReading,
  Progress,
  Prompt,
  SliderSource,
  Status,
  Step,
} from "./api";
import { allFinite, overflowed, partOf } from "./backend/backend";
import { type EditedPrompt, samePrompt } from "./backend/terms";
import { checkIndices, checkInteger, checkNames, MAX_ROWS, PROMPT_OPTIONS, refuse } from "./checks";
import { openDownloads } from "./download";
import { RowCompiler, removedOrSwapped } from "./edits";
import { SteerscopeError } from "./errors";
import { fitDirection, samplesOf } from "./fit";
import { Generation, lensToStream } from "./generation";
import { meanHeadRow } from "./head";
import { type FittedLens, Lenses } from "./lenses";
import { Loader } from "./loader";
import { Pace } from "./pace";
import { assetsFor, findRoutes, vectorAssets } from "./plan";
import type { Argument, GenerateSettings, Labels, LoadSettings } from "./protocol";
import { Queue } from "./queue";
import { Readers } from "./readers";
import { Sliders } from "./sliders";
import { Supervisor } from "./supervisor";
import { Text } from "./text";
import { checkWord, isSplit, LEAD_IN, neighboursAt, WORD_LENS, Word, wordTokens } from "./word";

const KEPT_RUNS = 2;
const MAX_PINNED = 16;
const LENS_OPTIONS: (keyof LensOptions)[] = ["lens", "tuned", "jacobian", "pinned"];

export interface Listeners {
  onProgress(progress: Progress): void;
  onStatus(status: Status): void;
  onFatal(error: SteerscopeError): void;
}

export class Engine {
  private readonly turns = new Queue();
  /** By number of rows. */
  private readonly paces = new Map<number, Pace>();
  /** The requests whose directions are still wanted. */
  private readonly fits = new Set<number>();
  /** The generations that are still waiting for a lens or a word, and have not been aborted. */
  private readonly waiting = new Set<number>();
  private newest: Generation | undefined;
  private kept: Generation[] = [];
  private lastPrompt: (EditedPrompt & { residuals: Float32Array }) | undefined;

  private constructor(
    private readonly manifest: Manifest,
    private readonly supervisor: Supervisor,
    private readonly lenses: Lenses,
    readonly text: Text,
    readonly labels: Labels,
    readonly sliders: Sliders,
    private readonly announce: () => void,
    /** How many the first decoder was made for. */
    private readonly readyRows: number,
  ) {}

  static async load(siteUrl: string, manifest: Manifest, settings: LoadSettings, listeners: Listeners) {
    const rows = checkInteger("rows", settings.rows ?? 2, 1, MAX_ROWS);
    const downloads = await openDownloads(siteUrl, manifest);
    const { routes } = await findRoutes(manifest, settings);
    const loader = new Loader(downloads, assetsFor(manifest, routes[0], settings.lens), listeners.onProgress);
    const lenses = new Lenses(manifest, loader);
    const lens = () => lenses.open(settings.lens);
    const sliders = new Sliders(manifest.network);
    const announce = () =>
      listeners.onStatus({ ...supervisor.status, cached: downloads.cached, sliders: sliders.list });
    const replay = settings.replay ?? true;
    const supervisor = new Supervisor(
      routes,
      { manifest, loader, rows, lens, replay, onFatal: listeners.onFatal },
      announce,
    );

    const readText = async () => {
      const [definition] = await Promise.all([
        loader.bytes(manifest.tokenizer.definition),
        loader.weightsStarted,
      ]);
      const text = new Text(manifest.tokenizer, definition);
      return { text, labels: joinLabels(text.labels()) };
    };
    const [{ text, labels }, vectors] = await Promise.all([
      readText(),
      Promise.all(
        manifest.sliders.map((slider) =>
          Promise.all(vectorAssets(slider).map((asset) => loader.bytes(asset))),
        ),
      ),
      supervisor.start(),
      lens(),
    ]);
    for (const [at, slider] of manifest.sliders.entries()) {
      const [high, low] = vectors[at];
      sliders.addShipped(slider, high, low);
    }
    announce();
    return new Engine(manifest, supervisor, lenses, text, labels, sliders, announce, rows);
  }

  async generate(run: number, settings: GenerateSettings, emit: (step: Step) => void): Promise<void> {
    const { manifest, sliders, text } = this;
    const ids = this.encode(settings);
    const needs = [
      this.lenses.open(lensToStream(settings, manifest)),
      this.readyWords(settings.rows),
    ] as const;
    this.waiting.add(run);
    const [lens] = await Promise.all(needs).catch((error) => {
      this.waiting.delete(run);
      throw error;
    });
    if (!this.waiting.delete(run) || run < (this.newest?.run ?? run)) return;
    const generation = new Generation(run, ids, settings, manifest, sliders, text, lens);
    if (this.newest) this.newest.aborted = true;
    this.newest = generation;
    const pace = this.paces.get(generation.rowCount) ?? new Pace();
    this.paces.set(generation.rowCount, pace);
    const keepAndEmit = (step: Step) => {
      if (step.index === 0) this.kept = [...this.kept, generation].slice(-KEPT_RUNS);
      emit(step);
    };
    await this.turns.run(() =>
      this.supervisor.use((backend) => generation.decode(backend, pace, keepAndEmit)),
    );
  }

  abort(request: number): void {
    if (this.newest?.run === request) this.newest.aborted = true;
    this.waiting.delete(request);
    this.fits.delete(request);
  }

  async readLens({ run, row, steps, ...options }: Argument<"readLens">) {
    checkNames("An option's name", options, LENS_OPTIONS);
    const generation = this.kept.find((kept) => kept.run === run);
    if (!generation) refuse(`Run ${run} is not among the ${KEPT_RUNS} newest, whose residuals are kept.`);
    return this.throughLens(generation.residuals(row, steps), options);
  }

  async readPromptLens(where: Argument<"readPromptLens">) {
    const prompt = await this.editedPrompt(where, ["positions", ...LENS_OPTIONS]);
    const { length } = prompt.ids;
    const positions = checkIndices("positions", where.positions, length);
    const residuals = await this.residuals(prompt);
    return this.throughLens(
      positions.map((position) => partOf(residuals, position, length)),
      where,
    );
  }

  async readPrompt(what: Argument<"readPrompt">) {
    const prompt = await this.editedPrompt(what, ["read"]);
    const readers = new Readers(what.read, this.sliders);
    const residuals = await this.residuals(prompt);
    return prompt.ids.map((id, at, ids) => ({
      id,
      readings: readers.read(partOf(residuals, at, ids.length)),
    }));
  }

  async capture(what: Argument<"capture">) {
    const { layers: count, hiddenSize } = this.manifest.network;
    const prompt = await this.editedPrompt(what, ["layers"]);
    const { ids } = prompt;
    const wanted = checkIndices("layers", what.layers, count);
    const residuals = await this.residuals(prompt);
    const layers: Record<number, Float32Array> = {};
    for (const layer of wanted) {
      layers[layer] = new Float32Array(ids.length * hiddenSize);
      for (const position of ids.keys()) {
        const start = (position * (count + 1) + layer + 1) * hiddenSize;
        layers[layer].set(residuals.subarray(start, start + hiddenSize), position * hiddenSize);
      }
    }
    return { ids, layers };
  }

  async addSlider(request: number, source: SliderSource): Promise<Direction> {
    const { network } = this.manifest;
    let added: Direction;
    if ("pairs" in source) {
      const layer = checkInteger("layer", source.layer ?? network.defaultLayer, 0, network.layers - 1);
      const samples = samplesOf(source.pairs, this.text);
      for (const { ids } of samples) this.checkFits(ids, "An example, with its prompt,");
      const residualsOf = (ids: number[]) =>
        this.fits.has(request) ? this.residuals({ ids, terms: [] }) : refuse("The fit was stopped.");
      this.fits.add(request);
      const fitted = await fitDirection(samples, network, residualsOf).finally(() =>
        this.fits.delete(request),
      );
      added = this.sliders.add(source.name, fitted, [layer]);
    } else if ("word" in source) {
      checkNames("An option's name", source, ["name", "word"]);
      const word = checkWord(source.word);
      const { layers, usable } = this.words;
      const made = await this.makeWord(word, true);
      added = this.sliders.addWord({ name: source.name, layers, usable, word }, made);
    } else {
      added = this.sliders.add(source.name, source.direction, source.layers);
    }
    this.announce();
    return added;
  }

  private get words() {
    return this.manifest.words ?? refuse("This site was built without the Jacobian lens, which words need.");
  }

  private async makeWord(text: string, needsSlider: boolean): Promise<Word> {
    const ids = wordTokens(text, this.text);
    const [lens, row, neighboursRow] = await Promise.all([
      this.lenses.open(WORD_LENS),
      this.supervisor.read((backend) => meanHeadRow(backend, this.manifest.network, ids)),
      needsSlider && isSplit(text, ids) ? this.neighboursRow(ids) : undefined,
    ]);
    return new Word(lens as FittedLens, row, this.words.swapLayers, neighboursRow);
  }

  /** Of what the lens reads after a word. It runs as a reply of one token, whose sessions are there already. */
  private async neighboursRow(wordIds: number[]): Promise<Float64Array> {
    const { manifest, sliders, text, supervisor } = this;
    const prompt = this.checkFits([...text.tokenize(LEAD_IN), ...wordIds], `The word, after "${LEAD_IN}",`);
    const settings = { rows: Array(this.readyRows).fill({}), maxTokens: 1, lens: WORD_LENS };
    const lens = await this.lenses.open(WORD_LENS);
    const reply = new Generation(0, prompt, settings, manifest, sliders, text, lens);
    const steps: Step[] = [];
    await this.turns.run(() =>
      supervisor.use((backend) => reply.decode(backend, new Pace(), (step) => steps.push(step))),
    );
    const { ids, weights } = neighboursAt(steps[0].rows[0].lens as Lens, manifest.network.defaultLayer + 1);
    return supervisor.read((backend) => meanHeadRow(backend, manifest.network, ids, weights));
  }

  private async readyWords(rows: unknown): Promise<void> {
    for (const name of removedOrSwapped(rows))
      await this.sliders.completeWord(name, (text) => this.makeWord(text, false));
  }

  private async throughLens(residuals: Float32Array[], options: LensOptions): Promise<LensReading[]> {
    const { tuned, jacobian, pinned = [] } = options;
    checkIndices("pinned", pinned, this.manifest.network.tokenCount, MAX_PINNED);
    const named = [options.lens, tuned ? "tuned" : undefined, jacobian ? "jacobian" : undefined];
    const [name = RAW_LENS, other] = new Set(named.filter((name) => name !== undefined));
    if (other) refuse(`The ${name} lens and the ${other} lens were both asked for. Choose one.`);
    const lens = await this.lenses.open(name);
    return this.supervisor.read(({ readout }) => readout.read(residuals, lens, pinned));
  }

  /** For a call that runs a prompt and no reply. `others` are the names of its further options. */
  private async editedPrompt(options: Prompt & Edited, others: string[]): Promise<EditedPrompt> {
    const ids = this.encode(options);
    checkNames("An option's name", options, [...PROMPT_OPTIONS, "edits", ...others]);
    await this.readyWords([options.edits]);
    const compiler = new RowCompiler(this.manifest.network, this.sliders, ids.length, ids.length);
    return { ids, terms: compiler.termsOf(options.edits ?? []) };
  }

  /** Flat [positions, levels, hidden]. */
  private residuals(prompt: EditedPrompt): Promise<Float32Array> {
    return this.turns.run(async () => {
      if (this.lastPrompt && samePrompt(prompt, this.lastPrompt)) return this.lastPrompt.residuals;
      const residuals = await this.supervisor.use(async (backend) => {
        const values = await backend.residuals(prompt);
        if (allFinite(values, backend.precision)) return values;
        throw overflowed(backend.precision);
      });
      this.lastPrompt = { ...prompt, residuals };
      return residuals;
    });
  }

  private encode(prompt: Prompt): number[] {
    return this.checkFits(this.text.encode(prompt), "The prompt");
  }

  private checkFits(ids: number[], what: string): number[] {
    const limit = this.manifest.network.contextLength;
    if (ids.length <= limit) return ids;
    const message = `${what} has ${ids.length} tokens, and this site's limit is ${limit}. Shorten it.`;
    throw new SteerscopeError("prompt-too-long", message);
  }
}

function joinLabels(labels: string[]): Labels {
  let end = 0;
  return { joined: labels.join(""), ends: Uint32Array.from(labels, (label) => (end += label.length)) };
}

/** Which ways of running the model this browser has, known before anything large is downloaded. */

import type { Asset, Manifest, Slider, TranslatorAssets } from "../manifest";
import { RAW_LENS } from "../raw-lens";
import type { BackendName, LoadOptions, Precision } from "./api";
import { checkChoice, refuse } from "./checks";
import { SteerscopeError } from "./errors";

export interface Route {
  backend: BackendName;
  precision: Precision;
}

export interface Routes {
  /** Best first. The others are what to fall back to. */
  routes: Route[];
  slowBecause: string | null;
}

const requestAdapter = () => navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });

export async function findRoutes(
  { network }: Manifest,
  { backend = "auto", precision = "auto" }: LoadOptions,
): Promise<Routes> {
  checkChoice("backend", backend, ["auto", "webgpu", "cpu"]);
  checkChoice("precision", precision, ["auto", "float16", "float32"]);
  if (typeof Float16Array === "undefined") {
    throw unsupported("This browser is too old to run the model: it has no Float16Array. Please update it.");
  }
  const adapter = backend === "cpu" ? null : await requestAdapter()?.catch(() => null);
  const slowBecause = backend === "cpu" ? "The CPU was asked for." : gpuObstacle(adapter, network);
  if (backend === "webgpu" && slowBecause) throw unsupported(slowBecause);

  const routes: Route[] = [];
  const hasFloat16 = !slowBecause && adapter?.features.has("shader-f16");
  if (precision === "float16" && !hasFloat16) {
    throw unsupported('Float16 needs a GPU with "shader-f16". Leave `precision` out to run in float32.');
  }
  if (hasFloat16 && (precision === "float16" || (precision === "auto" && network.float16Safe))) {
    routes.push({ backend: "webgpu", precision: "float16" });
  }
  if (!slowBecause) routes.push({ backend: "webgpu", precision: "float32" });
  if (backend !== "webgpu") routes.push({ backend: "cpu", precision: "float32" });
  return { routes, slowBecause };
}

/** Everything that loading by this route, and with this lens, reads. */
export function assetsFor(manifest: Manifest, route: Route, lens: string = RAW_LENS): Asset[] {
  const { network, runtime, tokenizer, sliders } = manifest;
  const translator = translatorOf(manifest, lens);
  const graphs = network.graphs[route.backend === "cpu" ? "cpu" : route.precision];
  const vectors = sliders.flatMap(vectorAssets);
  return [
    runtime[route.backend],
    tokenizer.definition,
    network.weights.asset,
    ...Object.values(graphs),
    ...vectors,
    ...(translator ? [translator.graph, translator.weights.asset] : []),
  ];
}

/** The raw lens has none. A name that the site lacks is refused. */
export function translatorOf({ lenses }: Manifest, name: string): TranslatorAssets | null {
  if (Object.hasOwn(lenses, name)) return lenses[name].translator;
  return refuse(`This site has no lens "${name}". It has: ${Object.keys(lenses).join(", ")}.`);
}

/** The high side's, and then the low side's where it has its own. */
export const vectorAssets = ({ vectors, lowVectors }: Slider) =>
  lowVectors ? [vectors, lowVectors] : [vectors];

export const totalBytes = (assets: Asset[]) => assets.reduce((sum, asset) => sum + asset.size, 0);

function gpuObstacle(adapter: GPUAdapter | null | undefined, network: Manifest["network"]): string | null {
  if (!navigator.gpu) return "This browser has no WebGPU.";
  if (!adapter) return "This browser has WebGPU, but found no graphics card that it may use.";
  const largest = Math.max(...network.weights.tensors.map((tensor) => tensor.size));
  const limit = Math.min(adapter.limits.maxStorageBufferBindingSize, adapter.limits.maxBufferSize);
  if (largest <= limit) return null;
  const megabytes = (bytes: number) => Math.round(bytes / 1e6);
  return `The model has a tensor of ${megabytes(largest)} MB, and this GPU takes at most ${megabytes(limit)} MB.`;
}

const unsupported = (message: string) => new SteerscopeError("unsupported", message);

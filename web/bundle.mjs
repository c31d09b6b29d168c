// Writes what the Python package needs to make a site. `node bundle.mjs [PART...]` builds only those parts.
import { execFileSync } from "node:child_process";
import { cp, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const web = dirname(fileURLToPath(import.meta.url));
const bundle = join(web, "../pipeline/steerscope/site/bundle");
const scripts = join(bundle, "scripts");
const modules = join(web, "node_modules");

const common = {
  absWorkingDir: web,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  outdir: scripts,
  logLevel: "warning",
};

/** The page goes through the public module, as anyone else's script would. */
const publicModule = {
  name: "public-module",
  setup(bundler) {
    bundler.onResolve({ filter: /(^|\/)steerscope(\.js)?$/ }, () => ({
      path: "./steerscope.js",
      external: true,
    }));
  },
};

async function engine() {
  await build({ ...common, entryPoints: { steerscope: "src/engine/index.ts" } });
  await rm(join(scripts, "chunks"), { recursive: true, force: true });
  await build({
    ...common,
    entryPoints: { worker: "src/engine/worker.ts" },
    splitting: true,
    chunkNames: "chunks/[name]-[hash]",
  });
}

async function page() {
  await build({
    ...common,
    entryPoints: { page: "src/ui/main.tsx" },
    plugins: [publicModule],
    loader: { ".woff2": "file" },
    assetNames: "fonts/[name]",
  });
}

async function offline() {
  await build({
    ...common,
    entryPoints: { offline: "src/offline/worker.ts" },
    format: "iife",
    outdir: bundle,
  });
}

async function templates() {
  await cp(join(web, "templates"), join(bundle, "templates"), { recursive: true });
}

async function runtime() {
  const dist = join(modules, "onnxruntime-web/dist");
  await cp(join(dist, "ort-wasm-simd-threaded.asyncify.wasm"), join(bundle, "runtime/webgpu.wasm"));
  await cp(join(dist, "ort-wasm-simd-threaded.wasm"), join(bundle, "runtime/cpu.wasm"));
}

/** One declaration file, joined from the three modules that make the public interface. */
async function types() {
  const scratch = await mkdtemp(join(tmpdir(), "steerscope-types-"));
  const options = ["--noEmit", "false", "--noCheck", "--declaration", "--emitDeclarationOnly"];
  const tsc = [join(modules, "typescript/bin/tsc"), ...options, "--rootDir", "src", "--outDir", scratch];
  execFileSync(process.execPath, tsc, { cwd: web, stdio: "inherit" });
  const read = (name) => readFile(join(scratch, `engine/${name}.d.ts`), "utf8");
  const joined = (await Promise.all(["api", "errors", "index"].map(read))).join("\n");
  await writeFile(join(bundle, "steerscope.d.ts"), joined.replace(/^(import|export) .* from "\..*\n/gm, ""));
  await rm(scratch, { recursive: true });
}

async function licences() {
  const { packages } = JSON.parse(await readFile(join(web, "package-lock.json"), "utf8"));
  const shipped = Object.keys(packages).filter((path) => {
    const { dev, devOptional } = packages[path];
    return path && !dev && !devOptional && !/@types\/|undici-types/.test(path);
  });
  const notices = await Promise.all([join(web, ".."), ...shipped.map((path) => join(web, path))].map(notice));
  await writeFile(join(bundle, "licences.txt"), notices.join(`\n\n${"-".repeat(80)}\n\n`));
}

async function notice(folder) {
  const names = await readdir(folder);
  const file = names.find((name) => /^licen[cs]e/i.test(name));
  const text = file ? (await readFile(join(folder, file), "utf8")).trim() : "";
  if (!names.includes("package.json")) return `Steerscope\n\n${text}`;
  const { name, version, license, repository } = JSON.parse(
    await readFile(join(folder, "package.json"), "utf8"),
  );
  const source = (repository?.url ?? repository ?? "").replace(/^git\+/, "");
  return `${name} ${version} (${license})\n${source}\n\n${text}`.trim();
}

const parts = { engine, page, offline, templates, runtime, types, licences };
const wanted = process.argv.slice(2);
const unknown = wanted.find((name) => !(name in parts));
if (unknown)
  throw new Error(`There is no part "${unknown}". The parts are ${Object.keys(parts).join(", ")}.`);

await mkdir(scripts, { recursive: true });
const results = await Promise.allSettled(
  (wanted.length ? wanted : Object.keys(parts)).map((name) => parts[name]()),
);
for (const { reason } of results.filter(({ status }) => status === "rejected")) {
  // esbuild has printed its own errors.
  if (!reason.errors) console.error(reason.message);
  process.exitCode = 1;
}

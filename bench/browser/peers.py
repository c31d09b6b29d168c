"""Prepares a folder with both peers and their copies of a model. This part needs the project's environment.

    python -m bench.browser.peers HuggingFaceTB/SmolLM2-360M-Instruct --out peers

`lib/` and `builder/` are fetched only when the folder lacks them, so with those two it also runs offline.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from huggingface_hub import snapshot_download

from bench.browser.gguf_model import write_gguf

BENCH = Path(__file__).parents[1]
BUILDER = "onnxruntime-genai==0.18.0"
LIBRARY_FILES = {
    "transformers.js": "@huggingface/transformers/dist/transformers.min.js",
    "ort.mjs": "onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify.mjs",
    "ort.wasm": "onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify.wasm",
    "wllama.js": "@wllama/wllama/esm/index.min.js",
    "wllama.wasm": "@wllama/wllama/esm/wasm/wllama.wasm",
}
MODEL_FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.browser.peers", description=__doc__.split("\n")[0])
    parser.add_argument("model", help="the checkpoint that the site was built from: a hub name or a folder")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--onnx", help="a stock transformers.js model (hub name or folder), in place of ours")
    parser.add_argument("--gguf", type=Path, help="a 4-bit GGUF file, in place of ours")
    parser.add_argument("--dtype", choices=["q4f16", "q4"], default="q4f16", help="q4 needs no shader-f16")
    args = parser.parse_args()

    copy_libraries(args.out / "lib")
    onnx_folder = args.out / "transformers"
    shutil.rmtree(onnx_folder, ignore_errors=True)
    if args.onnx:
        copy_model_files(args.onnx, onnx_folder, [*MODEL_FILES, f"onnx/model_{args.dtype}.onnx*"])
    else:
        build_onnx(find_checkpoint(args.model), onnx_folder, args.dtype, fetch_builder(args.out / "builder"))
    if args.gguf:
        shutil.copyfile(args.gguf, args.out / "model.gguf")
    else:
        write_gguf(find_checkpoint(args.model), args.out / "model.gguf")
    description = {"model": args.model, "dtype": args.dtype, "onnx": args.onnx or BUILDER}
    (args.out / "peers.json").write_text(json.dumps(description, indent=2))


def find(name_or_folder: str | Path, patterns: list[str]) -> Path:
    if Path(name_or_folder).is_dir():
        return Path(name_or_folder)
    return Path(snapshot_download(str(name_or_folder), allow_patterns=patterns))


def find_checkpoint(model: str) -> Path:
    return find(model, [*MODEL_FILES, "model*.safetensors*"])


def copy_model_files(model: str | Path, out: Path, patterns: list[str]) -> None:
    source = find(model, patterns)
    (out / "onnx").mkdir(parents=True)
    for file in (file for pattern in patterns for file in source.glob(pattern)):
        shutil.copyfile(file, out / file.relative_to(source))


def copy_libraries(out: Path) -> None:
    if all((out / name).exists() for name in LIBRARY_FILES):
        return
    if not (BENCH / "node_modules").exists():
        subprocess.run([shutil.which("npm") or "npm", "ci", "--ignore-scripts"], cwd=BENCH, check=True)
    out.mkdir(parents=True, exist_ok=True)
    for name, source in LIBRARY_FILES.items():
        shutil.copyfile(BENCH / "node_modules" / source, out / name)


def fetch_builder(out: Path) -> Path:
    """Only the model builder is kept: it is pure Python, and needs nothing that the project lacks."""
    if not out.exists():
        with tempfile.TemporaryDirectory() as target:
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
            subprocess.run([*install, "--target", target, BUILDER], check=True)
            shutil.copytree(Path(target, "onnxruntime_genai", "models"), out)
    return out / "builder.py"


def build_onnx(checkpoint: Path, out: Path, dtype: str, builder: Path) -> None:
    # A pruned head computes logits for the last position only, which spares the peer most on a long prompt.
    options = ["hf_token=false", "prune_lm_head=true", f"use_webgpu_fp32={str(dtype == 'q4').lower()}"]
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            sys.executable,
            str(builder),
            "-i",
            str(checkpoint),
            "-o",
            scratch,
            "-c",
            f"{scratch}/cache",
        ]
        subprocess.run([*command, "-p", "int4", "-e", "webgpu", "--extra_options", *options], check=True)
        model = onnx.load(Path(scratch, "model.onnx"))

    config = json.loads((checkpoint / "config.json").read_bytes())
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    # transformers.js makes the first, empty cache from the inputs' shapes.
    for value in [*model.graph.input, *model.graph.output, *model.graph.value_info]:
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param == "kv_cache_dim":
                dimension.dim_value = head_size

    copy_model_files(checkpoint, out, MODEL_FILES)
    name = f"model_{dtype}.onnx"
    onnx.save(model, out / "onnx" / name, save_as_external_data=True, location=f"{name}_data")
    config["transformers.js_config"] = {"use_external_data_format": {name: 1}}
    (out / "config.json").write_text(json.dumps(config, indent=2))


if __name__ == "__main__":
    main()

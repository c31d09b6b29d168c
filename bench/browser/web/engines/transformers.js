import { AutoModelForCausalLM, AutoTokenizer, env } from "/peers/lib/transformers.js";

// The loopback server stands in for the hub, so the library downloads and caches as it always does.
env.remoteHost = `${location.origin}/`;
env.remotePathTemplate = "peers/{model}/";
env.backends.onnx.wasm.wasmPaths = {
  mjs: `${location.origin}/peers/lib/ort.mjs`,
  wasm: `${location.origin}/peers/lib/ort.wasm`,
};

export async function load({ dtype }) {
  const [tokenizer, model] = await Promise.all([
    AutoTokenizer.from_pretrained("transformers"),
    AutoModelForCausalLM.from_pretrained("transformers", { device: "webgpu", dtype }),
  ]);

  async function generate({ text, maxTokens }, onToken) {
    const inputs = tokenizer(text);
    const promptTokens = inputs.input_ids.dims[1];
    let puts = 0; // The first is the prompt.
    const output = await model.generate({
      ...inputs,
      max_new_tokens: maxTokens,
      do_sample: false,
      repetition_penalty: 1,
      streamer: { put: () => puts++ > 0 && onToken(), end() {} },
    });
    const ids = output.tolist()[0].slice(promptTokens);
    return { promptTokens, tokens: ids.length, text: tokenizer.decode(ids) };
  }

  return { details: { backend: "webgpu", version: env.version, dtype }, generate };
}

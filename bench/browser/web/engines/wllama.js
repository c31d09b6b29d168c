import { Wllama } from "/peers/lib/wllama.js";

export async function load({ contextLength }) {
  const lines = [];
  const keep = (...parts) => lines.push(parts.join(" "));
  const logger = { debug: keep, log: keep, warn: keep, error: console.error };
  const wllama = new Wllama({ default: "/peers/lib/wllama.wasm" }, { logger });
  wllama.setCompat(null);
  await wllama.loadModelFromUrl(`${location.origin}/peers/model.gguf`, {
    n_ctx: contextLength,
    n_parallel: 1,
  });

  async function generate({ text, maxTokens }, onToken) {
    const reply = { text: "" };
    await wllama.createCompletion({
      prompt: text,
      max_tokens: maxTokens,
      temperature: 0,
      top_k: 1,
      cache_prompt: false,
      stream: true,
      onData({ choices, timings }) {
        onToken();
        reply.text += choices[0]?.text ?? "";
        if (timings) Object.assign(reply, { promptTokens: timings.prompt_n, tokens: timings.predicted_n });
      },
    });
    return reply;
  }

  // It falls back to the CPU without a word, so only its log tells where the weights went.
  const placement = lines.filter((line) => /offloaded|buffer size|flash.att/i.test(line));
  const backend = placement.some((line) => /WebGPU.* model buffer/i.test(line)) ? "webgpu" : "cpu";
  return { details: { backend, version: Wllama.getLibllamaVersion(), placement }, generate };
}

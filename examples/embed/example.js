import { load, plan } from "../steerscope.js";

const [button, plain, steered, guesses] = ["run", "plain", "steered", "guesses"].map((id) =>
  document.getElementById(id),
);

async function run() {
  const model = await load({
    onProgress: ({ loadedBytes, totalBytes }) => {
      button.textContent = `${Math.round((100 * loadedBytes) / totalBytes)}%`;
    },
  });
  const [slider] = model.sliders;
  const messages = [{ role: "user", content: "How do I boil an egg?" }];
  const rows = [{}, { [slider.name]: slider.usable?.[1] ?? 0.3 }];

  for await (const step of model.generate({ messages, rows, maxTokens: 32 })) {
    // append() adds text, so markup in a reply is never run.
    plain.append(step.rows[0].text);
    steered.append(step.rows[1].text);
    if (step.index > 0) continue;
    for (let level = 0; level <= model.layers; level++) {
      guesses
        .appendChild(document.createElement("li"))
        .append(model.label(step.rows[1].lens.ids[level * 10]));
    }
  }
  model.dispose();
  return "Done";
}

button.textContent = `Run (downloads ${Math.ceil((await plan()).downloadBytes / 1e6)} MB)`;
button.disabled = false;
button.addEventListener("click", async () => {
  button.disabled = true;
  button.textContent = await run().catch((error) => error.message);
});

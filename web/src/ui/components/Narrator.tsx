import { signal } from "@preact/signals";
import { messageOf } from "../format";
import { narrate } from "../lens/narration";
import { plainly, story } from "../lens/story";
import { run } from "../state/run";

/** In memory only: the key is in no storage, link or export. */
const narrator = signal({ endpoint: "", model: "", key: "" });
const told = signal({ about: "", text: "" });
const isWaiting = signal(false);

async function ask(event: Event) {
  event.preventDefault();
  if (!run.value || isWaiting.value) return;
  const about = plainly(story(run.value));
  isWaiting.value = true;
  told.value = await narrate(run.value, narrator.value).then(
    (text) => ({
      about: `Written by ${narrator.value.model}, which may be wrong, about this: ${about}`,
      text,
    }),
    (error) => ({ about: "", text: messageOf(error) }),
  );
  isWaiting.value = false;
}

const bind = (field: keyof typeof narrator.value) => ({
  value: narrator.value[field],
  onInput: (event: Event) => {
    narrator.value = { ...narrator.value, [field]: (event.currentTarget as HTMLInputElement).value.trim() };
  },
});

export function Narrator() {
  return (
    <details class="narrator">
      <summary>Ask a narrator to explain more</summary>
      <p>
        This sends the prompt, the replies and these ladders to an OpenAI-compatible endpoint of your choice.
        Your key goes only there, and is forgotten when you leave.
      </p>
      <form class="fields" onSubmit={ask}>
        <label class="field wide">
          Endpoint{" "}
          <input type="url" required placeholder="https://api.example.org/v1" {...bind("endpoint")} />
        </label>
        <label class="field">
          Model name <input required {...bind("model")} />
        </label>
        <label class="field">
          API key <input type="password" autocomplete="off" {...bind("key")} />
        </label>
        <button type="submit">Explain</button>
      </form>
      <div role="status">
        <p class="narration">{isWaiting.value ? "Waiting for the narrator…" : told.value.text}</p>
        {!isWaiting.value && <small>{told.value.about}</small>}
      </div>
    </details>
  );
}

import { hasChat, manifest } from "../site";
import { ensureModel, model, obstacle, progress } from "../state/engine";
import { busy, stop } from "../state/live";
import { recordedStops, recordingsFor } from "../state/recorded";
import { change, draft, settings } from "../state/settings";
import { EngineStatus } from "./EngineStatus";

function send(event: Event) {
  event.preventDefault();
  if (!draft.value.trim() || obstacle.value) return;
  change({ prompt: draft.value });
  void ensureModel();
}

/** Examples are recorded at different strengths, so the slider moves to the nearest that this one has. */
function openExample(prompt: string) {
  const next = { ...settings.value, prompt, history: [] };
  const [used] = Object.entries(next.strengths);
  const stops = !model.value && used && !recordingsFor(next) && recordedStops(next, used[0]);
  if (stops) {
    const distance = (stop: number) => Math.abs(stop - used[1]);
    const [nearest] = stops.filter(Boolean).sort((a, b) => distance(a) - distance(b));
    next.strengths = { [used[0]]: nearest };
  }
  change(next);
}

function EarlierTurns() {
  const { history, raw } = settings.value;
  if (history.length === 0 || raw) return null;
  return (
    <div class="turns">
      {history.map(({ role, content }, at) => (
        <p key={at}>
          <b>{role === "user" ? "You" : "Model"}</b> <span>{content}</span>
        </p>
      ))}
      <button type="button" class="quiet" onClick={() => change({ history: [], prompt: history[0].content })}>
        Start again
      </button>
    </div>
  );
}

export function PromptBox() {
  const sendOnEnter = (event: KeyboardEvent) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) send(event);
  };
  return (
    <form class="ask" onSubmit={send}>
      <EarlierTurns />
      <div class="ask-box">
        <label for="prompt">Prompt</label>
        <textarea
          id="prompt"
          rows={1}
          required
          placeholder={hasChat ? "Ask anything" : "Start a text for the model to continue"}
          value={draft.value}
          onInput={(event) => (draft.value = event.currentTarget.value)}
          onKeyDown={sendOnEnter}
        />
        {busy.value && (
          <button type="button" onClick={stop}>
            Stop
          </button>
        )}
        <button
          type="submit"
          class="primary"
          aria-describedby="engine"
          disabled={!!(progress.value || obstacle.value)}
        >
          Generate
        </button>
      </div>
      <div class="ask-foot">
        <ul class="examples" aria-label="Examples">
          {manifest.page.examples.map(({ prompt }) => (
            <li key={prompt}>
              <button
                type="button"
                aria-pressed={prompt === settings.value.prompt}
                onClick={() => openExample(prompt)}
              >
                {prompt}
              </button>
            </li>
          ))}
        </ul>
        <EngineStatus />
      </div>
    </form>
  );
}

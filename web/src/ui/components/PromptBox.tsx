import { hasChat, manifest } from "../site";
import { ensureModel, obstacle, progress } from "../state/engine";
import { openExample } from "../state/examples";
import { busy, stop } from "../state/live";
import { change, DEFAULTS, draft, movedLayers, settings } from "../state/settings";
import { EngineStatus } from "./EngineStatus";
import { handFocusOn } from "./focus";

const SPEAKERS = { system: "System", user: "You", assistant: "Model" };
const USUAL = { system: DEFAULTS.system, raw: DEFAULTS.raw, temperature: DEFAULTS.temperature, layers: {} };

function send(event: Event) {
  event.preventDefault();
  if (!draft.value.trim() || obstacle.value) return;
  change({ prompt: draft.value });
  void ensureModel();
}

/** Whatever else the model is given, which a link can set while the controls for it are folded away. */
function Context() {
  const { history, raw, system, temperature, seed } = settings.value;
  const turns = raw ? [] : [...(system ? [{ role: "system" as const, content: system }] : []), ...history];
  const unusual = [
    raw && hasChat && "Raw completion.",
    temperature > 0 && `Temperature ${temperature}, seed ${seed}.`,
    ...movedLayers(settings.value).map(([name, layer]) => `“${name}” at layer ${layer + 1}.`),
  ].filter(Boolean);
  if (turns.length === 0 && unusual.length === 0) return null;
  const startAgain = () => change({ history: [], prompt: history[0].content });
  return (
    <div class="turns">
      {turns.map(({ role, content }, at) => (
        <p key={at}>
          <b>{SPEAKERS[role]}</b> <span>{content}</span>
        </p>
      ))}
      {unusual.length > 0 && <small>{unusual.join(" ")} </small>}
      {history.length > 0 && (
        <button type="button" class="quiet" ref={handFocusOn} onClick={startAgain}>
          Start again
        </button>
      )}{" "}
      {(system || unusual.length > 0) && (
        <button type="button" class="quiet" ref={handFocusOn} onClick={() => change(USUAL)}>
          Use the usual settings
        </button>
      )}
    </div>
  );
}

export function PromptBox() {
  const sendOnEnter = (event: KeyboardEvent) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) send(event);
  };
  return (
    <form class="ask" onSubmit={send}>
      <Context />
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
        <EngineStatus />
        {busy.value && (
          <button type="button" ref={handFocusOn} onClick={stop}>
            Stop
          </button>
        )}
        <button
          type="submit"
          class="primary"
          aria-describedby="engine"
          aria-disabled={!!(progress.value || obstacle.value)}
        >
          Generate
        </button>
      </div>
    </form>
  );
}

export function Examples() {
  const suggested = manifest.page.examples.filter((example) => example.suggested);
  return (
    <ul class="examples" aria-label="Examples">
      {suggested.map(({ prompt }) => (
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
  );
}

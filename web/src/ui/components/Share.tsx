import { useSignal } from "@preact/signals";
import { download, runFile } from "../share/files";
import { linkTo } from "../share/link";
import { ladderPicture } from "../share/picture";
import { manifest } from "../site";
import { report } from "../state/problem";
import { recordedRun } from "../state/recorded";
import { type Run, run } from "../state/run";
import { settings } from "../state/settings";
import { lensName } from "../state/view";
import { Drawer } from "./Drawer";

/** A recording's prompt is fetched only once something needs it. */
async function saveRun(shown: Run) {
  const whole = shown.live === null ? await recordedRun(shown.settings, lensName.value, true) : shown;
  download("run.json", runFile(whole ?? shown));
}

function Exports() {
  const shown = run.value;
  if (!shown) return null;
  return (
    <div class="fields">
      <button type="button" onClick={async () => download("ladder.png", await ladderPicture(shown))}>
        Save the ladder as an image
      </button>
      <button type="button" onClick={() => saveRun(shown).catch(report)}>
        Save the run as JSON
      </button>
    </div>
  );
}

export function Share() {
  const link = linkTo(settings.value);
  const attempt = useSignal({ link: "", outcome: "" });

  async function copy() {
    try {
      await navigator.clipboard.writeText(link);
      attempt.value = { link, outcome: "Copied." };
    } catch {
      attempt.value = {
        link,
        outcome: "This browser would not copy it. Select the link and copy it yourself.",
      };
    }
  }

  return (
    <Drawer title="Share">
      <div class="fields">
        <label class="field wide">
          Link <input readOnly value={link} onFocus={(event) => event.currentTarget.select()} />
        </label>
        <button type="button" onClick={copy}>
          Copy link
        </button>
      </div>
      <small role="status">
        {attempt.value.link === link
          ? attempt.value.outcome
          : "The link holds your prompt, settings and sliders. Opening it downloads no model."}
      </small>
      <Exports />
    </Drawer>
  );
}

export function OpenInFull() {
  return (
    <p class="in-full">
      <a href={linkTo(settings.value)} target="_blank" rel="noreferrer">
        Open in {manifest.page.title}
      </a>
    </p>
  );
}

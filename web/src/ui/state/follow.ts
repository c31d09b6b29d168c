/** Keeps the run on show in step with the settings: live once the model is there, recorded until then. */

import { computed, effect, untracked } from "@preact/signals";
import { colouredBy } from "./colouring";
import { model } from "./engine";
import { fillNextGap } from "./filling";
import { generate, readAlong, stop } from "./live";
import { report } from "./problem";
import { recordedRun } from "./recorded";
import { isPrompt, show } from "./run";
import { promptOf, settings } from "./settings";
import { gridInView, held, lensName, picked } from "./view";

export function followSettings(): void {
  const promptKey = computed(() => JSON.stringify(promptOf(settings.value)));
  const wantsPrompt = computed(() => gridInView.value || (!!picked.value && isPrompt(picked.value.track)));
  promptKey.subscribe(() => {
    picked.value = null;
  });
  settings.subscribe(() => {
    held.value = null;
  });

  effect(() => {
    const [engine, wanted] = [model.value, settings.value];
    if (engine) return untracked(() => generate(engine, wanted));
    stop();
    let isNewest = true;
    const [kind, withPrompt] = [lensName.value, wantsPrompt.value];
    const showRecording = () =>
      recordedRun(wanted, kind, withPrompt).then(
        (run) => isNewest && show(run),
        (error) => isNewest && report(error, showRecording),
      );
    void showRecording();
    return () => {
      isNewest = false;
    };
  });

  colouredBy.subscribe((name) => {
    if (model.value && name !== null) readAlong(model.value, settings.value, name);
  });

  effect(fillNextGap);
}

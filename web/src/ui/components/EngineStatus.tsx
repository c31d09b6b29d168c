/** What pressing Generate will cost, how loading is going, and what the model runs on. */

import type { Progress } from "steerscope";
import { megabytes } from "../format";
import { manifest } from "../site";
import { fitting } from "../state/directions";
import { cancelLoading, model, obstacle, plan, progress } from "../state/engine";
import { busy } from "../state/live";
import { problem } from "../state/problem";
import { lensName } from "../state/view";
import { handFocusOn } from "./focus";

function Loading({ phase, loadedBytes, totalBytes }: Progress) {
  const verb = plan.value?.downloadBytes === 0 ? "Loading" : "Downloading";
  return (
    <>
      <progress aria-label="Loading the model" max={totalBytes} value={loadedBytes} />
      {phase === "prepare"
        ? "Starting the model…"
        : `${verb} ${megabytes(loadedBytes)} of ${megabytes(totalBytes)}`}{" "}
      <button type="button" class="quiet" ref={handFocusOn} onClick={cancelLoading}>
        Cancel
      </button>
    </>
  );
}

function Summary() {
  if (progress.value) return <Loading {...progress.value} />;
  if (fitting.value !== null) return <>Reading the examples of “{fitting.value}”…</>;
  if (model.value)
    return <>Running on your {model.value.backend === "cpu" ? "processor (slow)" : "graphics card"}</>;
  if (!plan.value) return null;
  const { downloadBytes, backend } = plan.value;
  // The plan counts the default lens. Another is fetched once it is on show.
  const other = lensName.value === manifest.defaultLens ? null : manifest.lenses[lensName.value].translator;
  const lensBytes = other?.weights.asset.size ?? 0;
  const pace = backend === "cpu" ? ", slowly" : "";
  if (downloadBytes === 0) return <>The model is stored here, and runs on your device{pace}</>;
  return (
    <>
      Downloads <b>{megabytes(downloadBytes + lensBytes)}</b> once, then runs on your device{pace}
    </>
  );
}

export function EngineStatus() {
  return (
    <p id="engine" class="engine">
      <Summary />
    </p>
  );
}

export function Notices() {
  // The model's own status is not a signal, but changes only in the course of a reply.
  void busy.value;
  const slowBecause = plan.value?.slowBecause;
  const notices = [
    obstacle.value && `${obstacle.value} The recorded examples still work.`,
    slowBecause &&
      (model.value || progress.value) &&
      `${slowBecause} The model runs on the processor, which is slow.`,
    model.value?.cached === false &&
      "The model could not be stored in this browser, so your next visit will download it again.",
    ...(model.value?.notices ?? []),
  ].filter(Boolean);
  const { message, retry } = problem.value ?? {};
  const close = (then?: () => void) => () => {
    problem.value = null;
    then?.();
  };
  return (
    <>
      <div role="alert">
        {message && (
          <p class="notice problem">
            <span>{message}</span>
            {retry && (
              <button type="button" ref={handFocusOn} onClick={close(retry)}>
                Try again
              </button>
            )}
            <button type="button" class="quiet" ref={handFocusOn} onClick={close()}>
              Dismiss
            </button>
          </p>
        )}
      </div>
      <div role="status">
        {notices.map((notice) => (
          <p key={notice} class="notice">
            {notice}
          </p>
        ))}
      </div>
    </>
  );
}

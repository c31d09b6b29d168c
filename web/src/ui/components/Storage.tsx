import { megabytes } from "../format";
import { freeStorage, progress, stored } from "../state/engine";

export function Storage() {
  if (stored.value === 0 || progress.value) return null;
  return (
    <p class="storage">
      This site has stored {megabytes(stored.value)} in your browser.{" "}
      <button type="button" class="quiet" onClick={freeStorage}>
        Free this space
      </button>
    </p>
  );
}

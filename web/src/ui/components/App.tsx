import { isEmbedded, manifest } from "../site";
import { run } from "../state/run";
import { Notices } from "./EngineStatus";
import { HeatMap } from "./HeatMap";
import { Inside } from "./Inside";
import { Narrator } from "./Narrator";
import { Options } from "./Options";
import { Pins } from "./Pins";
import { PromptBox } from "./PromptBox";
import { NoReplies, Replies } from "./Replies";
import { OpenInFull, Share } from "./Share";
import { SliderMaker } from "./SliderMaker";
import { Sliders } from "./Sliders";
import { Storage } from "./Storage";
import { Tour } from "./Tour";

/** The only part that is drawn again for each frame of a reply. */
function Results() {
  if (!run.value) return <NoReplies />;
  return (
    <>
      <Replies run={run.value} />
      <Inside run={run.value} />
      {!isEmbedded && (
        <>
          {manifest.page.narrator && <Narrator />}
          <Pins run={run.value} />
          <HeatMap run={run.value} />
        </>
      )}
    </>
  );
}

export function App() {
  return (
    <>
      {!isEmbedded && <Tour />}
      <PromptBox />
      <Notices />
      <Sliders />
      {!isEmbedded && (
        <div class="drawers">
          <SliderMaker />
          <Options />
          <Share />
        </div>
      )}
      <Results />
      {isEmbedded && <OpenInFull />}
      <Storage />
    </>
  );
}

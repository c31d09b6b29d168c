import { isEmbedded, manifest } from "../site";
import { replying, run } from "../state/run";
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

/** This and `Readings` are the only parts that are drawn again as a reply streams. */
function Answers() {
  return replying.value ? <Replies run={replying.value} /> : <NoReplies />;
}

function Readings() {
  if (!run.value) return null;
  return (
    <>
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
      {isEmbedded ? (
        <OpenInFull />
      ) : (
        <div class="drawers">
          <SliderMaker />
          <Options />
          <Share />
        </div>
      )}
      <Answers />
      <Readings />
      <Storage />
    </>
  );
}

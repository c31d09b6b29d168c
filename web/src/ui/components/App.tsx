import { isEmbedded, manifest } from "../site";
import { replying, run } from "../state/run";
import { Notices } from "./EngineStatus";
import { Grid } from "./Grid";
import { Inside } from "./Inside";
import { Narrator } from "./Narrator";
import { Options } from "./Options";
import { Pins } from "./Pins";
import { Examples, PromptBox } from "./PromptBox";
import { NoReplies, Replies } from "./Replies";
import { OpenInFull, Share } from "./Share";
import { SliderMaker } from "./SliderMaker";
import { Sliders } from "./Sliders";
import { Storage } from "./Storage";
import { Tour } from "./Tour";
import { WordMenu } from "./WordMenu";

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
          <Grid run={run.value} />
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
      <div class="toolbar">
        <Examples />
        {isEmbedded ? (
          <OpenInFull />
        ) : (
          <>
            <SliderMaker />
            <Options />
            <Share />
          </>
        )}
      </div>
      <Notices />
      <div class="instrument">
        <Sliders />
        <div class="stage">
          <Answers />
          <Readings />
          <Storage />
        </div>
      </div>
      <WordMenu />
    </>
  );
}

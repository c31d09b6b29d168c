import "./styles/page.css";
import { render } from "preact";
import { App } from "./components/App";
import { followAddress } from "./share/link";
import { isEmbedded, manifest, root } from "./site";
import { survey } from "./state/engine";
import { OPENING_STRENGTHS } from "./state/examples";
import { followSettings } from "./state/follow";
import { change } from "./state/settings";

document.documentElement.style.setProperty("--accent", manifest.page.accent);
document.body.classList.toggle("embedded", isEmbedded);

change({ strengths: OPENING_STRENGTHS });
followAddress();
followSettings();
void survey();

root.replaceChildren();
render(<App />, root);

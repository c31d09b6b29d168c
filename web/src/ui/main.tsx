import "./styles/page.css";
import { render } from "preact";
import { App } from "./components/App";
import { openLink } from "./share/link";
import { isEmbedded, manifest, root } from "./site";
import { survey } from "./state/engine";
import { followSettings } from "./state/follow";
import { openingStrengths } from "./state/recorded";
import { change } from "./state/settings";

document.documentElement.style.setProperty("--accent", manifest.page.accent);
document.body.classList.toggle("embedded", isEmbedded);

change({ strengths: openingStrengths() });
openLink();
addEventListener("hashchange", openLink);
followSettings();
void survey();

root.replaceChildren();
render(<App />, root);

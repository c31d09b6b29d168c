// Another build of Steerscope, which `--baseline` names.

import { load as loadSite } from "./steerscope.js";

export const load = (options) => loadSite(options, "/baseline/");

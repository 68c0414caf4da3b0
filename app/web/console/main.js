// The console's entry point: which page is shown, and when it is brought up to date.

import { showConformance } from "./conformance/page.js";
import { isInterrupted, onReconnect, watchConnection } from "./connection.js";
import { byId } from "./dom.js";
import { focusHeading } from "./focus.js";
import { showModels } from "./models/page.js";
import { showPlayground } from "./playground/page.js";
import { showStatus } from "./status.js";
import { adoptTokenFromAddress } from "./token.js";

/** @type {Map<string, (item?: string) => unknown>} Each may be called again at any time. */
const PAGES = new Map(
  Object.entries({
    status: showStatus,
    models: showModels,
    playground: showPlayground,
    conformance: showConformance,
  }),
);

function route() {
  adoptTokenFromAddress();
  const [wanted, item] = location.hash.slice(1).split("/");
  const current = PAGES.has(wanted) ? wanted : "status";
  for (const name of PAGES.keys()) {
    byId(`${name}-page`).hidden = name !== current;
    byId(`${name}-link`).ariaCurrent = name === current ? "page" : null;
  }
  document.title = `${byId(`${current}-link`).textContent} · webnn-server`;
  PAGES.get(current)?.(item);
}

addEventListener("hashchange", () => {
  route();
  focusHeading();
});
// Back from an editor or a terminal, the user may have changed a fixture or the store.
addEventListener("focus", () => isInterrupted() || route());
onReconnect(route);
watchConnection();
route();

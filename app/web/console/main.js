// The console's entry point: which page is shown.

import { adoptTokenFromAddress } from "./api.js";
import { showConformance } from "./conformance/page.js";
import { byId } from "./dom.js";
import { showPlayground } from "./playground/page.js";
import { showStatus } from "./status.js";

const PAGES = new Map([
  ["status", showStatus],
  ["conformance", showConformance],
  ["playground", showPlayground],
]);

function route() {
  adoptTokenFromAddress();
  const wanted = location.hash.slice(1);
  const current = PAGES.has(wanted) ? wanted : "status";
  for (const name of PAGES.keys()) {
    byId(`${name}-page`).hidden = name !== current;
    byId(`${name}-link`).ariaCurrent = name === current ? "page" : null;
  }
  document.title = `${byId(`${current}-link`).textContent} · webnn-server`;
  PAGES.get(current)?.();
  return current;
}

addEventListener("hashchange", () => byId(`${route()}-page`).querySelector("h1").focus());
route();

// Requests as code to copy. The token itself is never in them.

import { serverUrl } from "./api.js";
import { html } from "./dom.js";
import { isGuarded } from "./token.js";

/** @param {string} word */
function shellQuoted(word) {
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * Returns a curl command for a POSIX shell. The body is a here-document, since an argument may have
 * only 128 KiB.
 * @param {string} path
 * @param {string} json
 * @param {string[]} [flags]
 */
export function curlCommand(path, json, flags = []) {
  let end = "JSON";
  while (json.includes(end)) end += "_";
  const parts = [
    `curl ${shellQuoted(serverUrl(path))}`,
    isGuarded() && '-H "Authorization: Bearer $WEBNN_TOKEN"',
    "-H 'Content-Type: application/json'",
    ...flags,
    `--data-binary @- <<'${end}'\n${json.trimEnd()}\n${end}\n`,
  ];
  return parts.filter(Boolean).join(" \\\n  ");
}

/**
 * Returns advice on the placeholder that copied code has for the token, if a token is needed.
 * @param {string} code
 */
export function tokenAdvice(code) {
  if (!isGuarded()) return null;
  const advice = code.includes("YOUR_TOKEN")
    ? ["Replace ", html("code", {}, "YOUR_TOKEN"), " with the server’s token."]
    : [
        "This reads the token from the variable ",
        html("code", {}, "WEBNN_TOKEN"),
        ". First run ",
        html("code", {}, "export WEBNN_TOKEN=…"),
        " with the server’s token.",
      ];
  return html("p", { class: "advice" }, advice);
}

// Building elements. Text only ever becomes text nodes, so a name from a graph is never markup.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes
 */

/**
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat()) if (child) parent.append(child);
}

/**
 * Gives `shown` the content of `wanted`, keeping each node that needs no change.
 * @param {Node} shown
 * @param {Node} wanted
 */
function patchChildren(shown, wanted) {
  const [olds, news] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const [at, node] of news.entries()) {
    if (olds[at]?.cloneNode().isEqualNode(node.cloneNode())) patchChildren(olds[at], node);
    else if (olds[at]) olds[at].replaceWith(node);
    else shown.appendChild(node);
  }
  for (const old of olds.slice(news.length)) old.remove();
}

/**
 * Fills an element that follows the server, without replacing what is under the user's click or
 * focus. A kept node keeps its listeners, so its attributes must tell what they act on.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function refill(parent, ...children) {
  patchChildren(parent, html("div", {}, ...children));
}

/**
 * @template {Element} T
 * @param {T} node
 * @param {Attributes} attributes A function listens to the event of that name.
 * @param {(Child | Child[])[]} children
 */
function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== false) {
      node.setAttribute(name, value === true ? "" : String(value));
    }
  }
  fill(node, ...children);
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function html(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * An element that index.html has.
 * @param {string} id
 * @returns {any}
 */
export function byId(id) {
  return document.getElementById(id);
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = html(
    "tr",
    {},
    headings.map((text) => html("th", { scope: "col" }, text)),
  );
  const body = rows.map((row) =>
    html(
      "tr",
      {},
      row.map((cell) => html("td", {}, cell)),
    ),
  );
  const content = html("table", {}, html("thead", {}, head), html("tbody", {}, body));
  return html("div", { class: "scrolls", tabindex: 0 }, content);
}

/**
 * A <details> whose content is made when it is first opened.
 * @param {Attributes} attributes
 * @param {Child[]} summary
 * @param {() => Child[]} content
 */
export function disclosure(attributes, summary, content) {
  const details = html("details", attributes, html("summary", {}, summary));
  const open = () => details.append(html("div", { class: "disclosed" }, content()));
  details.addEventListener("toggle", open, { once: true });
  return details;
}

/**
 * @param {string} title
 * @param {Child[]} controls They stand beside the title.
 * @param {...Child} content
 */
export function card(title, controls, ...content) {
  const heading = html("header", {}, html("h2", {}, title), controls);
  return html("section", { class: "card", "aria-label": title }, heading, content);
}

/**
 * @param {string} label Of its button.
 * @param {() => void} onRemove
 * @param {...Child} content
 */
export function removableTag(label, onRemove, ...content) {
  const remove = { type: "button", class: "remove", "aria-label": label, click: onRemove };
  return html("span", { class: "tag" }, content, html("button", remove, "×"));
}

/** @param {Record<string, Child | Child[]>} entries */
export function facts(entries) {
  const pairs = Object.entries(entries).flatMap(([term, value]) => [
    html("dt", {}, term),
    html("dd", {}, value),
  ]);
  return html("dl", { class: "facts" }, pairs);
}

/**
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(question, consequence, verb) {
  fill(byId("confirm-title"), question);
  fill(byId("confirm-text"), consequence);
  fill(byId("confirm-yes"), verb);
  const dialog = byId("confirm-dialog");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(Boolean(dialog.returnValue))));
}

/** @type {ReturnType<typeof setTimeout> | undefined} */
let toastTimer;

/** @param {string} text */
function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(byId("toast")), 2500);
}

/**
 * Copies an element's text. On plain HTTP, where browsers deny the clipboard, it selects the text
 * instead.
 * @param {Element} source
 */
export async function copyText(source) {
  try {
    await navigator.clipboard.writeText(source.textContent ?? "");
    toast("Copied");
  } catch {
    getSelection()?.selectAllChildren(source);
    toast("Selected. Copy it with your keyboard.");
  }
}

/**
 * @param {string} name
 * @param {Blob} file
 */
export function download(name, file) {
  const href = URL.createObjectURL(file);
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

// Which graph is in the editor: a draft, an example, or one that another page opened.

import { byId, confirmed, fill, html } from "../dom.js";
import { readableJson } from "../format.js";
import { discardDraft, findDraft, isSaved, isUnchanged, listDrafts, saveDraft } from "./drafts.js";
import { EXAMPLES } from "./examples.js";

// Of this tab, so that a reload shows the same graph.
const CHOICE_KEY = "webnn-playground";
const OPENED_KEY = "webnn-playground-opened";
const OPENED = "opened";
const WHEN = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "medium" });

export class Sources {
  /** @type {HTMLSelectElement} */
  #menu = byId("examples");
  /** @type {import('./drafts.js').Draft | undefined} The one in the editor. */
  #draft;
  /** @type {{title: string, text: string} | null} */
  #opened = JSON.parse(sessionStorage.getItem(OPENED_KEY) ?? "null");
  /** What was chosen last, before any edit. */
  #chosen = "";
  #onChoice;

  /** @param {(text: string) => void} onChoice */
  constructor(onChoice) {
    this.#onChoice = onChoice;
    this.#menu.addEventListener("change", () => this.#choose(this.#menu.value));
    byId("discard-draft").addEventListener("click", () => this.#discard());
    addEventListener("storage", () => this.hasChosen && this.#list(this.#menu.value));
  }

  get hasChosen() {
    return this.#menu.length > 0;
  }

  /** Shows what this tab showed last, or else the latest draft. */
  restore() {
    this.#choose(sessionStorage.getItem(CHOICE_KEY) ?? "");
  }

  /**
   * @param {string} title
   * @param {object} graph
   */
  open(title, graph) {
    this.#opened = { title, text: readableJson(graph) };
    sessionStorage.removeItem(OPENED_KEY);
    try {
      sessionStorage.setItem(OPENED_KEY, JSON.stringify(this.#opened));
    } catch {
      this.#opened.title += " (too large to outlast a reload)";
    }
    this.#choose(OPENED);
  }

  /** @param {string} text An edit of anything but a draft starts a new one. */
  keep(text) {
    const earlier = this.#draft;
    if (!findDraft(this.#chosen) && text === this.#textOf(this.#chosen)) {
      // Undo has led back to the example, or has changed nothing.
      if (earlier && isUnchanged(earlier)) discardDraft(earlier);
      this.#draft = undefined;
      return this.#list(this.#chosen);
    }
    this.#draft = saveDraft(text, earlier);
    if (this.#draft.key !== earlier?.key || this.#menu.selectedIndex) this.#list(this.#draft.key);
    byId("draft-unsaved").hidden = isSaved(this.#draft);
  }

  /** @param {string} choice */
  #textOf(choice) {
    if (Object.hasOwn(EXAMPLES, choice)) return readableJson(EXAMPLES[choice]);
    return choice === OPENED ? this.#opened?.text : findDraft(choice)?.text;
  }

  /** @param {string} choice */
  #choose(choice) {
    const text = this.#textOf(choice);
    if (text === undefined) {
      this.#choose(listDrafts()[0]?.key ?? Object.keys(EXAMPLES)[0]);
      return;
    }
    this.#chosen = choice;
    this.#draft = findDraft(choice);
    this.#list(choice);
    this.#onChoice(text);
  }

  /** @param {string} choice */
  #list(choice) {
    /** @type {(value: string, text: string) => HTMLOptionElement} */
    const option = (value, text) => html("option", { value }, text);
    const drafts = listDrafts().map(({ key, edited }, at) =>
      option(key, at ? `Draft of ${WHEN.format(edited)}` : "Your graph"),
    );
    const examples = Object.keys(EXAMPLES).map((name) => option(name, name));
    fill(
      this.#menu,
      drafts,
      this.#opened && option(OPENED, this.#opened.title),
      html("optgroup", { label: "Examples" }, examples),
    );
    this.#menu.value = choice;
    sessionStorage.setItem(CHOICE_KEY, choice);
    byId("discard-draft").hidden = !this.#draft;
    byId("draft-unsaved").hidden = !this.#draft || isSaved(this.#draft);
  }

  async #discard() {
    const draft = this.#draft;
    if (!draft || !(await confirmed("Discard this draft?", "It has no other copy.", "Discard"))) {
      return;
    }
    discardDraft(draft);
    this.#choose("");
  }
}

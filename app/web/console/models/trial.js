// Trying a model at chosen sizes: its outputs' shapes, its profile, and the code of that call.

import { ApiError, outlastingOutage, post } from "../api.js";
import { Outage, waitingWords } from "../connection.js";
import { card, copyText, facts, fill, html } from "../dom.js";
import { counted, formatBytes, formatTime } from "../format.js";
import { elementCount } from "../harness/tensors.js";
import { measure, totalTime } from "../kernels.js";
import { emptyNote, problemNotice } from "../notices.js";
import { tokenAdvice } from "../snippets.js";
import { breakdown } from "./breakdown.js";
import { CallForm } from "./call.js";
import { refreshCatalog } from "./catalog.js";
import { LANGUAGES } from "./code.js";
import { LISTED_PORTS, modelPath, portList } from "./stored.js";

const MOST_PRINTED_VALUES = 100_000;
const TYPING_MS = 250;

/** @param {import('../kernels.js').Plan} plan */
function figures({ kernels, memory, runs = 1 }) {
  const working = memory.inputBytes + memory.outputBytes + memory.intermediateBytes;
  const entries = [
    [formatTime(totalTime(kernels)), `on the device, from medians of ${counted(runs, "run")}`],
    [kernels.length.toLocaleString("en"), kernels.length === 1 ? "kernel" : "kernels"],
    [formatBytes(memory.constantBytes), "of weights"],
    [formatBytes(working), "of working memory"],
  ];
  const items = entries.map(([value, words]) =>
    html("li", {}, html("strong", {}, value), ` ${words}`),
  );
  return html("ul", { class: "figures" }, items);
}

export class Trial {
  #model;
  #card;
  #language = "curl";
  #isLarge = false;
  /** @type {AbortController | null} */
  #running = null;
  /** @type {AbortController | undefined} The last check, unless an outage has cut it short. */
  #checking;
  /** @type {string | undefined} What the form held when the profile was taken. */
  #profiled;
  #run = html("button", { class: "primary" }, "Run");
  #cancel = html(
    "button",
    { type: "button", hidden: true, click: () => this.#running?.abort() },
    "Cancel",
  );
  #state = html("span", { class: "muted" });
  #shapes = html("div", { class: "shapes" });
  #problem = html("div");
  #profile = html("div", { class: "profile" }, emptyNote("Run it to see where the time goes."));
  #code = html("div", { class: "call-code" });

  /** @param {import('./stored.js').Model} model */
  constructor(model) {
    this.#model = model;
    this.call = new CallForm(model);
    /** @param {Event} event */
    const submit = (event) => {
      event.preventDefault();
      if (!this.#running) this.#measure();
    };
    const input = () => {
      fill(this.#problem);
      this.#shapes.classList.add("pending");
      this.#check(TYPING_MS);
    };
    const controls = [this.#state, this.#cancel, this.#run];
    const content = [this.call.element, this.#shapes, this.#problem, this.#profile];
    this.#card = card("Profile", controls, ...content);
    this.profileForm = html("form", { submit, input, novalidate: true }, this.#card);
    this.codeCard = card("Call it", [this.#languageChoice(), this.#copyButton()], this.#code);
  }

  /** @param {import('./stored.js').Model} model The same one, with its names as they are now. */
  update(model) {
    const isRenamed = model.names[0] !== this.#model.names[0];
    this.#model = model;
    if (isRenamed || !this.#checking) this.#check(0);
  }

  close() {
    this.#running?.abort();
    this.#checking?.abort();
  }

  #languageChoice() {
    const options = Object.keys(LANGUAGES).map((name) => html("option", {}, name));
    const change = () => {
      this.#language = menu.value;
      this.#check(0);
    };
    const menu = html("select", { "aria-label": "Language", change }, options);
    return menu;
  }

  #copyButton() {
    const click = () => {
      const code = this.#code.querySelector("pre");
      if (code) copyText(code);
    };
    return html("button", { "aria-label": "Copy the call", click }, "Copy");
  }

  #showCode() {
    const [{ id, names }, feeds] = [this.#model, this.call.feeds()];
    const code = LANGUAGES[this.#language]({
      model: names[0] ?? id,
      feeds,
      isLarge: this.#isLarge,
    });
    if (code === this.#code.querySelector("pre")?.textContent) return;
    const hint =
      "One number fills an input. For real data, give a flat or nested list in its place.";
    fill(
      this.#code,
      html("pre", { class: "code", tabindex: 0 }, code),
      this.#language !== "Python" && html("p", { class: "advice" }, hint),
      tokenAdvice(code),
    );
  }

  #markIfStale() {
    this.#profile.classList.toggle(
      "stale",
      (this.#profiled ?? this.call.typed) !== this.call.typed,
    );
  }

  /**
   * The outputs' descriptors at the sizes in the form. A size that depends on the data is null.
   * @param {AbortSignal} signal
   */
  async #outputs(signal) {
    const shapes = Object.entries(this.call.feeds()).map(([name, x]) => [name, x.descriptor.shape]);
    const body = JSON.stringify({ inputs: Object.fromEntries(shapes) });
    const { outputs } = await post(modelPath(this.#model, "/shapes"), body, signal);
    const ports = Object.entries(this.#model.outputs);
    return Object.fromEntries(
      ports.map(([name, port]) => [name, { ...port, shape: outputs[name] }]),
    );
  }

  /**
   * Shows an error and, if other sizes would be accepted, which fields to change.
   * @param {HTMLElement} place
   * @param {unknown} error
   * @param {AbortSignal} signal
   */
  async #showRefusal(place, error, signal) {
    const notice = problemNotice(error);
    fill(place, notice);
    if (!(error instanceof ApiError)) return;
    const sizes = (await this.call.changesNeeded(signal).catch(() => undefined)) ?? {};
    const changes = Object.entries(sizes).map(([name, size]) => `${name} to ${size}`);
    if (!changes.length || notice.parentNode !== place) return;
    const click = () => this.call.setSizes(sizes);
    const button = html("button", { type: "button", class: "small", click }, "Change");
    const advice = `To run, change ${new Intl.ListFormat("en").format(changes)}.`;
    place.prepend(html("p", { class: "remedy" }, html("strong", {}, advice), button));
  }

  /**
   * Checks the form's sizes with the server after a delay. No code is offered for refused sizes.
   * @param {number} delay
   */
  async #check(delay) {
    this.#checking?.abort();
    const { signal } = (this.#checking = new AbortController());
    this.#markIfStale();
    try {
      await this.call.preset(signal);
      this.#showCode();
      await new Promise((resolve) => setTimeout(resolve, delay));
      const outputs = await this.#outputs(signal);
      const values = Object.values(outputs).reduce((sum, output) => sum + elementCount(output), 0);
      this.#isLarge = values > MOST_PRINTED_VALUES;
      this.#showCode();
      fill(this.#shapes, facts({ Outputs: portList(outputs, LISTED_PORTS) }));
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Outage) this.#checking = undefined;
      this.#showRefusal(this.#shapes, error, signal);
      fill(this.#code, emptyNote("There is no call to copy yet. The profile’s card says why."));
    }
    this.#shapes.classList.remove("pending");
  }

  /** @param {string} state */
  #showRunning(state) {
    this.#state.textContent = state;
    this.#cancel.hidden = !this.#running;
    this.#run.disabled = Boolean(this.#running);
    this.#card.ariaBusy = String(Boolean(this.#running));
    this.#profile.classList.toggle("pending", Boolean(this.#running));
  }

  async #measure() {
    const { signal } = (this.#running = new AbortController());
    this.#showRunning("Running…");
    fill(this.#problem);
    try {
      await this.call.preset(signal);
      const [typed, request] = [this.call.typed, JSON.stringify({ inputs: this.call.feeds() })];
      const profile = () => {
        this.#showRunning("Running…");
        return measure((plans) =>
          post(modelPath(this.#model, `/profile?plans=${plans}`), request, signal),
        );
      };
      const plan = await outlastingOutage(profile, signal, () => this.#showRunning(waitingWords()));
      this.#profiled = typed;
      this.#markIfStale();
      fill(this.#profile, figures(plan), breakdown(plan.kernels));
      refreshCatalog(); // The model is on the device now.
    } catch (error) {
      const isKnown = problemNotice(error).textContent === this.#shapes.lastChild?.textContent;
      if (!signal.aborted && !isKnown) this.#showRefusal(this.#problem, error, signal);
    }
    this.#running = null;
    this.#showRunning(signal.aborted ? "Cancelled" : "");
  }
}

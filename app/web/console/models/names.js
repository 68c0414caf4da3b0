// A model's names: giving and removing them.

import { onConflict, request } from "../api.js";
import { confirmed, html, removableTag } from "../dom.js";
import { currentModels } from "./catalog.js";
import { nameField } from "./stored.js";

/**
 * Whether the name is free, or the user agrees to take it from the model that has it.
 * @param {string} name
 * @param {string} [id] Of the model that is to get it.
 */
export async function mayTakeName(name, id) {
  const holder = (await currentModels()).find(({ names }) => names.includes(name));
  if (!holder || holder.id === id) return true;
  const consequence = "Another model has this name. Whoever calls it will get this one instead.";
  return confirmed(`Move the name “${name}”?`, consequence, "Move");
}

/**
 * @param {string} name
 * @param {string} id Of the model that the user saw it on.
 */
async function removeName(name, id) {
  const consequence = "Calls by this name will fail. The model stays.";
  if (await confirmed(`Remove the name “${name}”?`, consequence, "Remove")) {
    await request("DELETE", `v1/names/${name}?id=${id}`).catch(
      onConflict(`The name “${name}” has moved to another model, so it was not removed.`),
    );
  }
}

/**
 * @param {import('./stored.js').Model} model
 * @param {(action: () => Promise<unknown>) => void} act
 */
export function nameTags({ id, names }, act) {
  return names.map((name) =>
    removableTag(`Remove the name ${name}`, () => act(() => removeName(name, id)), name),
  );
}

/**
 * @param {string} id
 * @param {(action: () => Promise<unknown>) => void} act
 */
export function namingForm(id, act) {
  const field = Object.assign(nameField("New name"), { required: true, placeholder: "New name" });
  async function addName() {
    const name = field.value.trim();
    if (!(await mayTakeName(name, id))) return;
    await request("PUT", `v1/names/${name}`, { body: JSON.stringify({ id }) });
    field.value = "";
  }
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    act(addName);
  };
  return html("form", { class: "inline", submit }, field, html("button", {}, "Add name"));
}

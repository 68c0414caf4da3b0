// The user's own graphs. Each has its own key in localStorage, so none is ever written over another.

const PREFIX = "webnn-draft ";

/** @typedef {{key: string, text: string, edited: number}} Draft */

/** @type {Map<string, Draft>} Those that the browser had no room for. */
const unsaved = new Map();

/**
 * @param {string} key
 * @returns {Draft | undefined}
 */
export function findDraft(key) {
  const stored = key.startsWith(PREFIX) ? localStorage.getItem(key) : null;
  return unsaved.get(key) ?? (stored ? { key, ...JSON.parse(stored) } : undefined);
}

/** Lists the drafts, with the one edited last first. */
export function listDrafts() {
  const keys = new Set([...Object.keys(localStorage), ...unsaved.keys()]);
  return [...keys].flatMap((key) => findDraft(key) ?? []).sort((a, b) => b.edited - a.edited);
}

/**
 * Whether no other tab has changed a draft since this one read or saved it.
 * @param {Draft} draft
 */
export function isUnchanged({ key, edited }) {
  return findDraft(key)?.edited === edited;
}

/**
 * @param {string} text
 * @param {Draft} [earlier] It is replaced, unless another tab has changed it meanwhile.
 * @returns {Draft}
 */
export function saveDraft(text, earlier) {
  const edited = Date.now();
  const isOurs = earlier && isUnchanged(earlier);
  const draft = { key: isOurs ? earlier.key : `${PREFIX}${edited + Math.random()}`, text, edited };
  try {
    localStorage.setItem(draft.key, JSON.stringify({ text, edited }));
    unsaved.delete(draft.key);
  } catch {
    unsaved.set(draft.key, draft);
  }
  return draft;
}

/** @param {Draft} draft */
export function isSaved({ key }) {
  return !unsaved.has(key);
}

/** @param {Draft} draft */
export function discardDraft({ key }) {
  localStorage.removeItem(key);
  unsaved.delete(key);
}

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

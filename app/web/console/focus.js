// Keeps the keyboard's place when the control that has it is removed, hidden or disabled.

/** @type {HTMLElement[]} The control that had the focus last, and its ancestors at that time. */
let trail = [];
/** @type {HTMLElement | undefined} The container that holds the focus in that control's place. */
let standIn;

/** @param {HTMLElement} element */
function isUsable(element) {
  return element.checkVisibility() && !element.matches(":disabled");
}

export function focusHeading() {
  [...document.querySelectorAll("h1")].find(isUsable)?.focus();
}

/**
 * Moves the focus to the nearest container that is left, so that Tab goes on from there and Enter
 * presses nothing. A control that comes back, as a button does after its work, gets it again.
 */
function keepFocus() {
  const [control] = trail;
  const active = document.activeElement;
  if (!control || ![document.body, control, standIn].some((each) => each === active)) return;
  if (isUsable(control)) return void (standIn && control.focus({ preventScroll: true }));
  const container = trail.find((each) => each.matches("main *, dialog *") && isUsable(each));
  if (!container) return focusHeading();
  standIn = container;
  if (!container.hasAttribute("tabindex")) {
    container.tabIndex = -1;
    container.classList.add("holds-focus");
  }
  container.focus({ preventScroll: true });
}

addEventListener("focusin", (event) => {
  if (event.target === standIn) return;
  standIn = undefined;
  trail = event.composedPath().filter((each) => each instanceof HTMLElement);
});
new MutationObserver(keepFocus).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["hidden", "disabled", "open"],
});

// Keyboard shortcuts. An element names its own key in `data-key`, and `j` and `k` walk the rows.

import { isBusy, wasTyping } from "./page.js";
import { isComposing } from "./picker.js";

const TYPED_IN = "textarea, select, input:not([type=checkbox], [type=radio], [type=file])";

document.addEventListener("keydown", (event) => {
  if (isComposing(event) || event.defaultPrevented || event.altKey) return;
  if (event.target.matches(TYPED_IN)) return whileTyping(event);
  if (event.key === "Enter" && event.target.matches("a, button, summary, [type=file]")) return;
  const key = nameOf(event);
  if (key !== "?" && document.querySelector(":popover-open")) return;
  if (key === "j" || key === "k") return moveRow(key === "j" ? 1 : -1);
  const control = controlFor(key);
  if (!control) return;
  event.preventDefault();
  // A key that is held down would label messages that nobody has read.
  if (event.repeat || wasTyping()) return;
  if (control.matches(TYPED_IN)) {
    control.focus();
    control.select();
  } else if (!isBusy() && !scrollsTo(control.closest("[data-row]") ?? control.form?.querySelector(".message"))) {
    control.click();
  }
});

// A key does not act on what has been scrolled off the screen. It brings that back instead.
function scrollsTo(subject) {
  const { top, bottom } = subject?.getBoundingClientRect() ?? {};
  const isAway = bottom < 0 || top > innerHeight;
  if (isAway) subject.scrollIntoView({ block: "nearest" });
  return isAway;
}

function whileTyping(event) {
  if (event.key === "Escape") event.target.blur();
  if (event.key === "Enter" && !event.shiftKey && event.target.matches("textarea")) {
    event.preventDefault();
    event.target.form.requestSubmit(event.target.form.querySelector("button"));
  }
}

function nameOf({ key, code, shiftKey, ctrlKey, metaKey }) {
  if (ctrlKey || metaKey) return key === "z" && !shiftKey ? "u" : "";
  // Some keyboards need Shift for the digit itself.
  if (shiftKey && code.startsWith("Digit") && !/[\d/?]/.test(key)) return `shift+${code.at(-1)}`;
  return key.toLowerCase();
}

function controlFor(key) {
  const isOpen = (each) => ![...each.elements].some((field) => field.checked || (field.list && field.value));
  const question = [...document.querySelectorAll("[data-question]")].find(isOpen) ?? null;
  const row = document.activeElement.closest("[data-row]");
  return [...document.querySelectorAll("[data-key]")]
    .filter((each) => each.dataset.key === key && [row, null].includes(each.closest("[data-row]")))
    .filter((each) => !/^\d$/.test(key) || each.closest("[data-question]") === question)
    .find((each) => !each.disabled && getComputedStyle(each).visibility === "visible"); // A notice fades.
}

function moveRow(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const place = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[Math.max(place + step, 0)]?.focus();
}

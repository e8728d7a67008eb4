// Sends forms without loading a page, so that focus and scroll stay.

import { isBusy, load, send } from "./page.js";
import { confirmSearch } from "./picker.js";

const KEPT = "kept-text";

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (isBusy() || !confirmSearch(form, submitter)) return event.preventDefault();
  if (form.method !== "post" || "leaves" in form.dataset) return;
  event.preventDefault();
  const fields = new FormData(form, submitter);
  const search = document.activeElement.closest("[role=combobox]");
  search?.blur(); // The next key is a shortcut again, and no part of this label.
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  if (!(await send(submitter?.getAttribute("formaction") ?? form.getAttribute("action"), body))) search?.focus();
});

// The first half of this double click followed a link, or sent a form that leaves the page.
let hasBeenClicked = false;
document.addEventListener("click", (event) => {
  if (event.detail > 1 && !hasBeenClicked) event.preventDefault();
  hasBeenClicked = true;
});

document.addEventListener("change", ({ target }) => {
  const limit = target.dataset.maxBytes;
  if (limit) target.setCustomValidity(target.files[0]?.size > limit ? target.dataset.tooLarge : "");
  for (const box of target.dataset.ticks ? target.form.querySelectorAll(`[name=${target.dataset.ticks}]`) : []) {
    box.checked = target.checked;
  }
  const typed = target.closest("[data-question]")?.querySelector("[list]");
  if (typed && target.type === "radio") typed.value = "";
  const path = target.closest("[data-previews]")?.dataset.previews;
  if (path && !document.querySelector("main[aria-busy]")) {
    history.replaceState(null, "", `${path}?${new URLSearchParams(new FormData(target.form))}`);
    load(location.href);
  }
});

// The Back button finds the text of a field with `data-kept` again. It is in no address.
const keptField = () => document.querySelector("[data-kept]");
addEventListener("pagehide", () => keptField() && sessionStorage.setItem(KEPT, keptField().value));
document.addEventListener("input", ({ target }) => {
  if (target === keptField()) target.form.classList.toggle("edited", target.value !== target.defaultValue);
});
if (document.querySelector("main.login")) sessionStorage.removeItem(KEPT);
if (keptField() && performance.getEntriesByType("navigation")[0]?.type === "back_forward") {
  keptField().value = sessionStorage.getItem(KEPT) ?? "";
  if (keptField().value) keptField().form.querySelector("button").click();
}

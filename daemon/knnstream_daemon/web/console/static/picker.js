// The label search: a combobox over the page's list of labels, which also offers a new category.
// Enter picks a label, and with `data-sends` sends the form. Shift+Enter adds it to the chosen.

import { isComposing } from "./keys.js";

const MOST_SHOWN = 40;

const isSearch = (element) => element.matches("[role=combobox]");
const listOf = (input) => document.getElementById(input.getAttribute("aria-controls"));
const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/[\s_]+/g, " ").trim();

for (const type of ["input", "click"]) {
  document.addEventListener(type, ({ target }) => isSearch(target) && open(target));
}
document.addEventListener("focusout", ({ target }) => isSearch(target) && close(target));

document.addEventListener("mousedown", (event) => {
  const list = event.target.closest("[role=listbox]");
  if (!list) return;
  event.preventDefault(); // The field keeps the focus, or the list would close.
  const option = event.target.closest("[role=option]");
  if (option) pick(list.parentNode.querySelector("[role=combobox]"), option, event.shiftKey);
});

// Half a word left in the search must not become a category when a label's button is pressed.
document.addEventListener("click", ({ target }) => {
  const search = target.closest("button[name=label]")?.form.querySelector("[role=combobox]");
  if (search) search.value = "";
});

document.addEventListener("keydown", onKey, { capture: true });

function onKey(event) {
  const input = event.target;
  if (!isSearch(input) || isComposing(event)) return;
  const list = listOf(input);
  const active = list.querySelector("[aria-selected=true]");
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    if (list.hidden) open(input);
    const sibling = event.key === "ArrowDown" ? active?.nextSibling : active?.previousSibling;
    activate(input, sibling ?? active ?? list.firstChild);
  } else if (event.key === "Enter" && active) {
    pick(input, active, event.shiftKey);
  } else if (event.key === "Escape" && "sends" in input.dataset) {
    input.value = "";
    input.blur();
  } else return;
  event.preventDefault();
}

// Every word typed must be in the label. Its whole name ranks first, then its last level's start.
// A parent is offered to filter by or merge into, but seldom makes a good label.
function matches(typed, withParents) {
  const { options, dataset } = document.getElementById("labels");
  const words = typed.split(" ");
  const rank = (name) => (name === typed ? 0 : name.split(dataset.separator).at(-1).startsWith(typed) ? 1 : 2);
  return [...options]
    .filter((each) => withParents || !("parent" in each.dataset))
    .map(({ value }) => ({ label: value, name: plain(value) }))
    .filter(({ name }) => words.every((word) => name.includes(word)))
    .sort((one, other) => rank(one.name) - rank(other.name))
    .slice(0, MOST_SHOWN)
    .map(({ label }) => label);
}

function open(input) {
  const list = listOf(input);
  const typed = input.value.trim();
  const found = matches(plain(typed), !input.dataset.offersNew);
  const options = found.map((label) => option(label, label));
  if (typed && input.dataset.offersNew && !found.includes(typed)) {
    options.push(option(typed, input.dataset.offersNew.replace("…", () => typed), "new"));
  }
  options.forEach((each, place) => (each.id = `${list.id}-${place}`));
  list.replaceChildren(...options);
  list.hidden = !options.length;
  input.setAttribute("aria-expanded", !list.hidden);
  activate(input, typed ? options[0] : null);
}

function close(input) {
  listOf(input).hidden = true;
  input.setAttribute("aria-expanded", false);
  activate(input, null);
}

function option(label, text, className = "") {
  const item = Object.assign(document.createElement("li"), { role: "option", textContent: text, className });
  item.dataset.label = label;
  return item;
}

function activate(input, active) {
  for (const each of listOf(input).children) each.setAttribute("aria-selected", each === active);
  if (active) input.setAttribute("aria-activedescendant", active.id);
  else input.removeAttribute("aria-activedescendant");
  active?.scrollIntoView({ block: "nearest" });
}

function pick(input, { dataset: { label } }, isOneOfSeveral) {
  const chosen = input.form.querySelector(".chosen");
  close(input);
  if (chosen && (isOneOfSeveral || !("sends" in input.dataset))) {
    input.value = "";
    return choose(chosen, label);
  }
  input.value = label;
  if ("sends" in input.dataset) input.form.requestSubmit();
}

function choose(chosen, label) {
  let box = [...chosen.closest("form").querySelectorAll("[type=checkbox][name=label]")].find(
    (each) => each.value === label,
  );
  if (!box) {
    box = Object.assign(document.createElement("input"), { type: "checkbox", name: "label", value: label });
    const tag = Object.assign(document.createElement("label"), { className: "tag label" });
    tag.append(box, label);
    chosen.append(tag);
  }
  box.checked = true;
}

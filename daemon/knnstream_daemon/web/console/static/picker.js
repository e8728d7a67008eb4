// The label search: a combobox over the page's list of labels, which also offers a new category.
// Enter picks a label, and with `data-sends` sends the form. Shift+Enter adds it to the chosen.
//
// What is typed is only ever a search. A form is sent with a label from the list, or not at all.

import { isBusy, settle, warn } from "./page.js";

const MOST_SHOWN = 40;
const picked = new WeakMap(); // By search: the label that was picked, until it is typed in again.

const isSearch = (element) => element.matches("[role=combobox]");
const listOf = (input) => document.getElementById(input.getAttribute("aria-controls"));
const markedOf = (input) => listOf(input).querySelector("[aria-selected=true]");
const isPending = (input) => input.value.trim() && input.value !== picked.get(input);

// Safari ends a composition before the key that ended it arrives, and marks that key with 229.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

// Puts the marked label in the form's search. False if the person must choose one first.
export function confirmSearch(form, submitter) {
  const input = form.querySelector("[role=combobox]");
  if (!input) return true;
  // A label's own button, Skip and the like do not use the search.
  if (submitter?.matches("[name=label], [formaction]")) input.value = "";
  if (isPending(input) && input.value !== input.defaultValue) {
    const marked = markedOf(input);
    if (!marked || "unconfirmed" in marked.dataset) {
      input.focus();
      open(input);
      warn(document.body.dataset[listOf(input).hidden ? "noMatch" : "choose"]);
      return false;
    }
    picked.set(input, (input.value = marked.dataset.label));
  }
  close(input);
  return true;
}

document.addEventListener("input", ({ target }) => {
  picked.delete(target);
  if (isSearch(target)) open(target);
});

document.addEventListener("click", (event) => {
  const option = event.target.closest("[role=option]");
  if (isSearch(event.target) && listOf(event.target).hidden) open(event.target);
  if (!option || isBusy()) return;
  pick(option.closest(".picker").querySelector("[role=combobox]"), option, event.shiftKey);
  settle(); // The list has closed, and a second click would hit what has moved into its place.
});

// The field keeps the focus.
document.addEventListener("mousedown", (event) => event.target.closest("[role=listbox]") && event.preventDefault());

// Closing a list moves what is below it, so it waits until a click elsewhere has ended.
for (const type of ["click", "keyup"]) {
  document.addEventListener(type, () => {
    for (const input of document.querySelectorAll("[role=combobox]:not(:focus)")) isPending(input) || close(input);
  });
}

document.addEventListener("keydown", onKey, { capture: true });

function onKey(event) {
  const input = event.target;
  if (!isSearch(input) || isComposing(event)) return;
  const list = listOf(input);
  const marked = markedOf(input);
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    if (list.hidden) open(input);
    mark(input, event.key === "ArrowDown" ? (marked?.nextSibling ?? list.firstChild) : (marked?.previousSibling ?? list.lastChild));
    delete markedOf(input)?.dataset.unconfirmed;
  } else if (event.key === "Enter" && (marked || event.repeat)) {
    if (!event.repeat) pick(input, marked, event.shiftKey);
  } else if (event.key === "Enter") {
    input.form.requestSubmit(); // The browser would press the form's first button, whatever that does.
  } else if (event.key === "Escape") {
    input.value = picked.get(input) ?? input.defaultValue;
    close(input);
    input.blur();
  } else return;
  event.preventDefault();
}

// The page's labels, and a function that gives one spelling to a name, as the model does to a text.
let known = {};
function labels() {
  const source = document.getElementById("labels");
  if (known.source === source) return known;
  const { separator } = source.dataset;
  const spellings = new Map(Object.entries(JSON.parse(source.dataset.spellings)));
  const words = [...spellings].filter(([word]) => [...word].length > 1);
  const fold = (text) => {
    const plain = [...text.normalize("NFKC").toLowerCase()].map((each) => spellings.get(each) ?? each).join("");
    const usual = words.reduce((result, [word, other]) => result.replaceAll(word, other), plain);
    return usual.split(separator.normalize("NFKC")).map((level) => level.replace(/[\s_]+/g, " ").trim()).join(separator);
  };
  const all = [...source.options].map(({ value, dataset }) => ({ label: value, name: fold(value), ...dataset }));
  return (known = { source, separator, fold, all });
}

// Every word typed must be in the label. An exact name ranks first, then the start of a last level.
// A parent is offered to filter by or merge into, but seldom makes a good label.
function matches(typed, withParents) {
  const { separator, fold, all } = labels();
  const wanted = fold(typed);
  const rank = ({ label, name }) => {
    const last = name.split(separator).at(-1);
    return [label === typed, name === wanted, last === wanted, last.startsWith(wanted), true].indexOf(true);
  };
  return all
    .filter((each) => (each.leadsTo ? each.name === wanted : withParents || !("parent" in each)))
    .filter(({ name }) => wanted.split(" ").every((word) => name.includes(word)))
    .map((each) => ({ ...each, rank: rank(each) }))
    .sort((one, other) => one.rank - other.rank || (typed && one.name.length - other.name.length))
    .slice(0, MOST_SHOWN);
}

// The name that a new category would get: below a renamed one, it goes where that went.
function newName(typed) {
  const { separator, fold, all } = labels();
  const levels = [...typed].map((each) => (each.normalize("NFKC") === separator ? separator : each)).join("").split(separator);
  for (let depth = levels.length - 1; depth > 0; depth--) {
    const above = fold(levels.slice(0, depth).join(separator));
    const parent = all.find(({ name }) => name === above);
    if (parent) return [parent.leadsTo ?? parent.label, ...levels.slice(depth).map((each) => each.trim())].join(separator);
  }
  return levels.map((each) => each.trim()).join(separator);
}

function open(input) {
  const list = listOf(input);
  const { offersNew, naming } = input.dataset;
  const typed = input.value.trim();
  const found = matches(typed, !offersNew);
  const options = found.map(({ label, leadsTo }) => option(leadsTo ?? label, leadsTo ? `${label} → ${leadsTo}` : label));
  if (typed && offersNew && !(found[0]?.rank < 2) && !("closed" in labels().source.dataset)) {
    const name = newName(typed);
    const exists = labels().all.some((each) => each.label === name && !("parent" in each));
    const fresh = exists ? option(name, name) : option(name, offersNew.replace("…", () => name), "new");
    // A button alone makes a category only where one is to be named, and none is like it.
    if (!exists && (found.length || !naming)) fresh.dataset.unconfirmed = "";
    options.splice(naming && found[0]?.rank !== 2 ? 0 : options.length, 0, fresh);
  }
  options.forEach((each, place) => (each.id = `${list.id}-${place}`));
  list.replaceChildren(...options);
  list.hidden = !options.length;
  input.setAttribute("aria-expanded", !list.hidden);
  mark(input, typed ? options[0] : null);
}

function close(input) {
  listOf(input).hidden = true;
  input.setAttribute("aria-expanded", false);
  mark(input, null);
}

function option(label, text, className = "") {
  const item = Object.assign(document.createElement("li"), { role: "option", textContent: text, className });
  item.dataset.label = label;
  return item;
}

function mark(input, marked) {
  for (const each of listOf(input).children) each.setAttribute("aria-selected", each === marked);
  if (marked) input.setAttribute("aria-activedescendant", marked.id);
  else input.removeAttribute("aria-activedescendant");
  marked?.scrollIntoView({ block: "nearest" });
}

function pick(input, { dataset: { label } }, isOneOfSeveral) {
  if (isBusy()) return;
  const chosen = input.form.querySelector(".chosen");
  close(input);
  if (chosen && (isOneOfSeveral || !("sends" in input.dataset))) {
    input.value = "";
    return choose(chosen, label);
  }
  picked.set(input, (input.value = label));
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

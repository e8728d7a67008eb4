// Changes what is on the screen: after a form was sent, while a job runs, and when figures age.
//
// A press is meant for what the person saw. So none counts while an answer is awaited, nor in the
// moment after the screen has changed, in which nobody can have read it.

const DOUBLE_PRESS_MS = 500;
const REACTION_MS = 250;
const TYPING_MS = 1000;
const SLOW_MS = 5000;
const GIVE_UP_MS = 30_000;
const REFRESH_MS = { "[data-running]": 400, "[data-measuring]": 1000, "[data-live]": 5000 };
const TYPED_IN = "textarea, input:not([type=checkbox], [type=radio], [type=file])";

const root = document.documentElement;
const tab = Math.random().toString(36).slice(2); // A notice goes only to the tab that caused it.
let turns = 0;
let refreshing, settling, typedIn, release;
let pointerIsUp = Promise.resolve();

const main = () => document.querySelector("main");
export const isBusy = () => main().hasAttribute("aria-busy") || ["shown", "typing"].includes(root.dataset.settling);
export const wasTyping = () => root.dataset.settling === "typing";

// Takes no click for so long, and after a new page no key either.
export function settle(ms = DOUBLE_PRESS_MS, reason = "click") {
  clearTimeout(settling);
  root.dataset.settling = reason;
  settling = setTimeout(() => delete root.dataset.settling, ms);
}

for (const type of ["focusin", "input"]) {
  document.addEventListener(type, ({ target }) => target.matches(TYPED_IN) && (typedIn = target));
}
// Whoever starts to type has seen the page.
document.addEventListener("input", () => wasTyping() || delete root.dataset.settling);

// A click is lost if its button is replaced between going down and coming up.
addEventListener("pointerdown", ({ target }) => {
  release?.();
  if (target.closest("a, button, label, input")) pointerIsUp = new Promise((done) => (release = done));
});
for (const type of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(type, () => setTimeout(release, 50));

addEventListener("popstate", () => location.hash || location.reload());

export async function send(url, body) {
  const pressedAt = performance.now();
  const isUpload = body instanceof FormData && [...body.values()].some((each) => each instanceof File);
  const slow = isUpload || setTimeout(warn, SLOW_MS, document.body.dataset.slow);
  main().setAttribute("aria-busy", "true");
  const outcome = await load(url, { method: "POST", body, signal: isUpload ? null : AbortSignal.timeout(GIVE_UP_MS) });
  clearTimeout(slow);
  main().removeAttribute("aria-busy");
  if (outcome === "typing") settle(TYPING_MS, outcome);
  else if (outcome === "shown") settle(Math.max(REACTION_MS, pressedAt + DOUBLE_PRESS_MS - performance.now()), outcome);
  return Boolean(outcome);
}

// Gives "shown", or "typing" if the new page came while someone typed, or nothing if none came.
export async function load(url, request = {}) {
  const turn = ++turns;
  let outcome;
  typedIn = null;
  try {
    let answer = await get(url, request);
    let problem = answer.page.querySelector("[data-problem]");
    const hasMoved = answer.response.redirected;
    if (problem && "outdated" in problem.dataset) {
      // After a redirect the form did its work, and that took away the page that it went back to.
      // Otherwise what the form was about has changed, so show it as it is now.
      const section = document.querySelector(".top [aria-current]") ?? document.querySelector(".top a");
      if (hasMoved) problem = null;
      answer = await get(hasMoved ? section.href : location.href);
    }
    if (turn < turns) return; // A later request has overtaken it.
    if (answer.response.ok) outcome = show(answer, hasMoved && answer.response.url !== location.href);
    if (problem) warn(problem.textContent);
  } catch {
    if (turn < turns) return;
    warn(document.body.dataset.unreachable);
  }
  refreshLater();
  return outcome;
}

async function get(url, request) {
  const headers = { Accept: "text/html", "X-Tab": tab };
  const response = await fetch(url, { signal: AbortSignal.timeout(GIVE_UP_MS), ...request, headers });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (page.querySelector("main.login")) location.reload();
  if (!page.querySelector(".top, [data-problem]")) throw new Error("not one of our pages");
  await pointerIsUp;
  return { response, page };
}

function show({ page, response }, hasMoved) {
  const typing = typedIn === document.activeElement ? typedIn : null;
  if (hasMoved) history.pushState(null, "", response.url);
  document.title = page.title;
  for (const part of [".top nav", "main"]) replace(document.querySelector(part), page.querySelector(part), !hasMoved);
  document.querySelector("#notices").replaceChildren(...page.querySelector("#notices").children);
  if (hasMoved) scrollTo(0, 0);
  if (document.activeElement === document.body) {
    (main().querySelector("[autofocus]") ?? main()).focus({ preventScroll: true });
  }
  main().querySelector(".message, .token")?.scrollIntoView({ block: "nearest" });
  if (!typing) return "shown";
  // The rest of the word must land in the field, where its letters are no shortcuts.
  const field = document.getElementById(typing.id);
  if (field) {
    const isSelected = typing.selectionStart < typing.selectionEnd; // The next letter would replace it.
    field.value = isSelected && field.matches("[role=combobox]") ? "" : typing.value;
    field.focus();
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
  return "typing";
}

function replace(old, fresh, keepsFocus) {
  const rows = (part) => [...part.querySelectorAll("[data-row]")];
  const focused = keepsFocus && old.contains(document.activeElement) ? document.activeElement : null;
  const row = rows(old).indexOf(focused?.closest("[data-row]"));
  for (const { id } of old.querySelectorAll("details[id][open]")) fresh.querySelector(`#${id}`)?.setAttribute("open", "");
  old.replaceWith(fresh);
  if (row >= 0) (rows(fresh)[row] ?? rows(fresh).at(-1))?.focus({ preventScroll: fresh !== main() });
  // Focus must not stay in a label search, where the next number key would be typed as text.
  else if (focused?.id) fresh.querySelector(`#${CSS.escape(focused.id)}:not([role=combobox])`)?.focus({ preventScroll: true });
}

// The form keeps what was typed, so that it can be mended and sent again.
export function warn(sentence) {
  const notice = Object.assign(document.createElement("p"), { className: "notice problem", textContent: sentence });
  document.querySelector("#notices").replaceChildren(notice);
}

function refreshLater() {
  const due = Object.keys(REFRESH_MS).find((mark) => document.querySelector(mark));
  clearTimeout(refreshing);
  if (due) refreshing = setTimeout(refresh, REFRESH_MS[due]);
}

// Of a page at rest, only the parts with `data-live` and an id are replaced. They hold no form.
async function refresh() {
  if (document.hidden || isBusy()) return refreshLater();
  if (document.querySelector("[data-running]")) return load(location.href);
  const turn = turns;
  const answer = await get(location.href).catch(() => null);
  if (turn < turns) return;
  root.toggleAttribute("data-outdated", !answer?.response.ok);
  for (const old of getSelection().isCollapsed ? document.querySelectorAll("[data-live]") : []) {
    const fresh = answer?.page.getElementById(old.id);
    if (fresh && !fresh.isEqualNode(old)) replace(old, fresh, true);
  }
  refreshLater();
}

refreshLater();

// Sends forms without loading a page, so that focus and scroll stay, and follows a running job.

const POLL_MS = 400;
let poll;
let turns = 0;

export const isBusy = () => document.querySelector("main").hasAttribute("aria-busy");

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "leaves" in form.dataset) return;
  event.preventDefault();
  // A second press was meant for what is on the screen now, not for what comes next.
  if (isBusy()) return;
  const fields = new FormData(form, event.submitter);
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  document.querySelector("main").setAttribute("aria-busy", "true");
  load(event.submitter?.getAttribute("formaction") ?? form.getAttribute("action"), { method: "POST", body });
});

document.addEventListener("change", ({ target }) => {
  const limit = target.dataset.maxBytes;
  if (limit) target.setCustomValidity(target.files[0]?.size > limit ? target.dataset.tooLarge : "");
  for (const box of target.dataset.ticks ? target.form.querySelectorAll(`[name=${target.dataset.ticks}]`) : []) {
    box.checked = target.checked;
  }
  const path = target.closest("[data-previews]")?.dataset.previews;
  if (path) {
    history.replaceState(null, "", `${path}?${new URLSearchParams(new FormData(target.form))}`);
    load(location.href);
  }
});

addEventListener("popstate", () => location.hash || location.reload());

async function load(url, request) {
  clearTimeout(poll);
  const turn = ++turns;
  try {
    const response = await fetch(url, { ...request, headers: { Accept: "text/html" } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn < turns) return; // A later request has overtaken it.
    if (page.querySelector("main.login")) location.reload();
    else if (response.ok) show(page, response);
    else warn(page.querySelector("[data-problem]").textContent);
  } catch {
    warn(document.body.dataset.unreachable);
  }
  document.querySelector("main").removeAttribute("aria-busy");
  followJob();
}

function show(page, response) {
  const rows = () => [...document.querySelectorAll("[data-row]")];
  const row = rows().indexOf(document.activeElement.closest("[data-row]"));
  const focused = document.activeElement.id;
  const hasMoved = response.redirected && response.url !== location.href;
  if (hasMoved) history.pushState(null, "", response.url);
  document.title = page.title;
  for (const { id } of document.querySelectorAll("details[id][open]")) page.getElementById(id)?.setAttribute("open", "");
  for (const part of [".top nav", "main"]) document.querySelector(part).replaceWith(page.querySelector(part));
  document.querySelector("#notices").replaceChildren(...page.querySelector("#notices").children);
  if (hasMoved) scrollTo(0, 0);
  // Focus must not stay in a label search, where the next number key would be typed as text.
  const same = hasMoved ? null : document.querySelector(`#${CSS.escape(focused || "main")}:not([role=combobox], main)`);
  const nextRow = hasMoved || row < 0 ? null : (rows()[row] ?? rows().at(-1));
  const next = nextRow ?? same ?? document.querySelector("main [autofocus]") ?? document.querySelector("main");
  next.focus({ preventScroll: !nextRow });
}

// The form keeps what was typed, so that it can be mended and sent again.
function warn(sentence) {
  const notice = document.createElement("p");
  notice.className = "notice problem";
  notice.textContent = sentence;
  document.querySelector("#notices").replaceChildren(notice);
}

function followJob() {
  if (document.querySelector("[data-running]")) poll = setTimeout(load, POLL_MS, location.href);
}

followJob();

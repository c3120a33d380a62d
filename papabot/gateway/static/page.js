// Keeps the page current, and sends decisions without leaving it. The page also works without this script.

import { patch } from "./patch.js";

const all = (selector) => [...document.querySelectorAll(selector)];

// Fetches a page of the server. If that fails, the error's message is fit to show.
async function load(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server does not answer. Is papabot serve still running?");
  });
  if (response.status === 401) throw new Error("The server has restarted. Open the new link that papabot serve printed.");
  const text = await response.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) throw new Error(page.getElementById("reason")?.textContent ?? text);
  return page;
}

// Live updates

let latestRefresh = 0;

async function refresh(options) {
  const number = ++latestRefresh;
  const offline = document.getElementById("offline");
  try {
    const fresh = await load(location.href);
    // An answer from before a decision must not undo what the decision has shown.
    if (number !== latestRefresh && !options) return;
    document.title = fresh.title;
    for (const part of ["header", "main"]) patch(document.querySelector(part), fresh.querySelector(part), options);
    warnIfStale(fresh);
    await fillIn();
    offline.hidden = true;
  } catch (error) {
    offline.textContent = `${error.message} What you see may be out of date.`;
    offline.hidden = false;
  }
}

async function keepRefreshing() {
  const started = performance.now();
  await refresh();
  setTimeout(keepRefreshing, Math.max(document.hidden ? 10000 : 1000, 5 * (performance.now() - started)));
}

function warnIfStale(fresh) {
  const [shown, current] = [document, fresh].map((page) => page.getElementById("review")?.dataset.seen);
  const warning = document.getElementById("stale");
  if (!warning) return;
  // A `seen` value is a count of transitions, and then the trees of any unlanded work.
  const [oldWork, newWork] = [shown, current].map((seen) => seen.replace(/^\d+/, ""));
  const text = newWork && newWork !== oldWork ? "The work has changed since you opened it." : "This task has moved on.";
  if (warning.firstChild.textContent !== text) warning.firstChild.textContent = text;
  warning.hidden = shown === current;
}

// Adds what only the script provides: drafts, the diffs of opened files, and new lines of logs.
function fillIn() {
  for (const note of all("textarea[data-draft]")) note.value ||= sessionStorage.getItem(note.dataset.draft) ?? "";
  return Promise.all([...all("details[open] a[data-load]").map(loadDiff), ...all("details[open] .log").map(followLog)]);
}

async function loadDiff(link) {
  const place = link.closest("div");
  link.removeAttribute("data-load");
  try {
    const page = await load(link.href);
    // The work may have changed meanwhile, and the link with it.
    if (link.isConnected && !link.hasAttribute("data-load")) place.replaceChildren(...page.getElementById("lines").childNodes);
  } catch (error) {
    link.textContent = `Show this diff (${error.message})`;
  }
}

// A log is only ever added to, so that it keeps its start and whatever is selected in it.
const scrolledLogs = new WeakSet();

async function followLog(log) {
  if (!scrolledLogs.has(log)) log.scrollTop = log.scrollHeight;
  scrolledLogs.add(log);
  if (Number(log.closest("details").dataset.size) <= Number(log.dataset.end)) return;
  const response = await fetch(`${log.dataset.address}?after=${log.dataset.end}`);
  const part = response.ok && (await response.json());
  if (part.start !== Number(log.dataset.end)) return;
  const isSelecting = !getSelection().isCollapsed && log.contains(getSelection().anchorNode);
  const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
  log.append(part.text);
  log.dataset.end = part.end;
  if (isAtEnd && !isSelecting) log.scrollTop = log.scrollHeight;
}

// Decisions

async function send(form, button) {
  const note = form.querySelector("textarea");
  const outcome = form.querySelector(".outcome") ?? form.parentNode.querySelector(".outcome");
  const body = new URLSearchParams(new FormData(form));
  form.ariaBusy = "true";
  let isDone = false;
  try {
    const page = await load(button?.getAttribute("formaction") ?? form.action, { method: "POST", body });
    outcome.replaceChildren(...(page.querySelector("#decision .outcome")?.childNodes ?? []));
    if (note?.value === body.get("note")) {
      note.value = "";
      sessionStorage.removeItem(note.dataset.draft);
    }
    isDone = true;
  } catch (error) {
    outcome.textContent = `Not done: ${error.message}`;
  }
  outcome.classList.toggle("failed", !isDone);
  outcome.focus();
  form.ariaBusy = null;
  if (isDone) await refresh({ unpin: form.id === "decide" });
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  if (!form.ariaBusy && (!button?.dataset.confirm || confirm(button.dataset.confirm))) send(form, button);
});

// The second click of a double click would hit whatever has taken the first one's place.
for (const type of ["mousedown", "click"]) {
  document.addEventListener(type, (event) => {
    const isOnControls = event.target.closest("button, .outcome, #decision") && !event.target.matches("textarea");
    if (event.detail > 1 && isOnControls) event.preventDefault();
  });
}

document.addEventListener("click", async (event) => {
  if (event.target.matches("#stale button")) {
    await refresh({ unpin: true });
    document.querySelector("#decision .outcome").replaceChildren();
    (document.querySelector("#diff summary") ?? document.getElementById("main")).focus({ preventScroll: true });
    document.getElementById("review").scrollIntoView();
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.dataset.draft) sessionStorage.setItem(target.dataset.draft, target.value);
});

// A toggle event does not bubble, so it is caught on its way down.
document.addEventListener("toggle", ({ target }) => target.open && fillIn(), true);

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  const messages = all(".timeline details");
  const next = messages[messages.findIndex((message) => message.open) + step];
  if (!next) return;
  messages.forEach((message) => (message.open = message === next));
  next.querySelector("summary").focus();
});

document.querySelector(".graph .found")?.scrollIntoView({ block: "nearest", inline: "center" });
fillIn();
setTimeout(keepRefreshing, 1000);

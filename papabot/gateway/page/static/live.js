// Keeps the page current.
//
// What a person decides on is in #review, whose `data-shows` changes whenever that does. While the page awaits a
// decision, or the person is typing one, the parts with `data-pinned` are replaced only when they ask.

import { fillInDiffs, remarks } from "./diffs.js";
import { on, one, say } from "./dom.js";
import { restoreDrafts } from "./drafts.js";
import { scrollNewLogs } from "./logs.js";
import { patch } from "./patch.js";
import { load, repeat } from "./server.js";

const OVERDUE_MS = 5000;
let shownCount = 0;

export function show(fresh, { unpin = false } = {}) {
  shownCount++;
  const [old, current] = [document, fresh].map((page) => page.getElementById("review")?.dataset ?? {});
  const isDeciding = "awaits" in old || Boolean(one("#decision textarea")?.value) || remarks().length > 0;
  const isStale = old.shows !== current.shows && isDeciding && !unpin;
  document.title = fresh.title;
  for (const part of ["header", "main", "#dock"]) patch(one(part), fresh.querySelector(part), isStale);
  const hasNewWork = current.work && current.work !== old.work;
  say(one("#stale span"), hasNewWork ? "The work has changed since you opened it." : "This has moved on since you opened it.");
  one("#stale").hidden = !isStale;
  fillIn();
}

// Adds what only the script provides.
function fillIn() {
  fillInDiffs();
  restoreDrafts();
  scrollNewLogs();
}

async function refresh(options) {
  const warn = (text) => say(one("#offline"), text && `${text} What you see may be out of date.`);
  const overdue = setTimeout(warn, OVERDUE_MS, "The server is slow to answer.");
  const count = shownCount;
  try {
    const { page } = await load(location.href);
    // An answer from before an action must not undo what the action has shown.
    if (count === shownCount || options) show(page, options);
    warn("");
  } catch (error) {
    warn(error.message);
  }
  clearTimeout(overdue);
}

on("click", "#stale button", async () => {
  await refresh({ unpin: true });
  one("#decision .refusal")?.replaceChildren();
  one("main").focus({ preventScroll: true });
  one("#review").scrollIntoView();
});

fillIn();
repeat(refresh);

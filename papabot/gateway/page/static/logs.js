// Follows each open log. It is only ever added to, so that it keeps whatever is selected in it.

import { all, on } from "./dom.js";
import { load, repeat } from "./server.js";

// Past this size, a log that is being followed starts afresh from its end, so that the tab stays quick.
const MAX_BYTES = 1_000_000;
const scrolled = new WeakSet();

export function scrollNewLogs() {
  for (const log of all("details[open] .log").filter((log) => !scrolled.has(log))) {
    scrolled.add(log);
    log.scrollTop = log.scrollHeight;
  }
}

async function follow(log) {
  const isFollowing = () =>
    log.scrollTop + log.clientHeight >= log.scrollHeight - 8 &&
    (getSelection().isCollapsed || !log.contains(getSelection().anchorNode));
  const after = log.dataset.end - log.dataset.start > MAX_BYTES && isFollowing() ? 0 : log.dataset.end;
  const { page } = await load(`${log.dataset.address}?after=${after}`);
  const fresh = page.querySelector(".log");
  if (fresh.dataset.end === log.dataset.end && fresh.lastElementChild.isEqualNode(log.lastElementChild)) return;
  const wasFollowing = isFollowing();
  if (fresh.dataset.start === log.dataset.end) {
    log.lastElementChild.remove();
    log.append(...fresh.children);
  } else {
    log.previousElementSibling.replaceWith(fresh.previousElementSibling);
    log.replaceChildren(...fresh.children);
    log.dataset.start = fresh.dataset.start;
  }
  log.dataset.end = fresh.dataset.end;
  if (wasFollowing) log.scrollTop = log.scrollHeight;
}

on("toggle", "details[open]", scrollNewLogs);

// The page's own updates tell of a server that does not answer.
repeat(() => Promise.allSettled(all("details[open] .log").map(follow)));

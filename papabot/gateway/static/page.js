// Keeps the page current: asks the server for it again, and patches what differs. Everything works without this.
"use strict";

// Nodes are matched by id where they have one, so what a person is typing or about to click never changes its meaning.
function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.isEqualNode(fresh) || node.matches("form")) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
    else if (node.getAttribute(name) !== fresh.getAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
  }
  const following = node.matches(".log") && node.scrollTop + node.clientHeight >= node.scrollHeight - 8;
  const unused = [...node.childNodes];
  const kept = [...fresh.childNodes].map((child) => {
    const place = unused.findIndex((old) => old.nodeName === child.nodeName && old.id === child.id);
    if (place < 0) return child;
    const [old] = unused.splice(place, 1);
    patch(old, child);
    return old;
  });
  unused.forEach((old) => old.remove());
  // Work from the end and move only the nodes that are out of place, because a moved node loses the focus.
  kept.reduceRight((next, child) => {
    const moved = child.parentNode !== node || child.nextSibling !== next;
    if (moved && !(child.parentNode === node && child.contains(document.activeElement))) node.insertBefore(child, next);
    return child;
  }, null);
  if (following) node.scrollTop = node.scrollHeight;
}

async function refresh() {
  const started = performance.now();
  try {
    const response = await fetch(location.href);
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    document.title = fresh.title;
    for (const part of ["nav", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
    document.getElementById("offline").hidden = true;
  } catch {
    document.getElementById("offline").hidden = false;
  }
  setTimeout(refresh, Math.max(document.hidden ? 10000 : 1000, 5 * (performance.now() - started)));
}

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  const messages = [...document.querySelectorAll(".timeline details")];
  const next = messages[messages.findIndex((message) => message.open) + step];
  if (!next) return;
  messages.forEach((message) => (message.open = message === next));
  next.querySelector("summary").focus();
});

// Deciding on one task reloads the page, so the text typed for other tasks is saved and restored.
document.addEventListener("input", ({ target }) => target.matches("textarea") && sessionStorage.setItem(target.form.id, target.value));
document.querySelectorAll("textarea").forEach((note) => (note.value = sessionStorage.getItem(note.form.id) ?? ""));
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  else sessionStorage.removeItem(event.target.id);
});

document.querySelectorAll(".log").forEach((log) => (log.scrollTop = log.scrollHeight));
setTimeout(refresh, 1000);

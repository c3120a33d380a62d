// Loads the diffs of opened files, and lets a person remark on their lines. A remark is a draft until it is sent.

import { all, copyOf, on, one, say } from "./dom.js";
import { draftsFor, keep } from "./drafts.js";
import { load } from "./server.js";

const LINE = ".file[data-for] .diff > span:not(.hunk)";

export const remarks = () =>
  draftsFor(...all(".file[data-for]").map((file) => file.dataset.for)).filter((draft) => draft.text.trim());

export async function fillInDiffs() {
  showRemarks();
  await Promise.all(all("details[open] a[data-load]").map(loadDiff));
}

async function loadDiff(link) {
  const place = link.closest("div");
  link.removeAttribute("data-load");
  try {
    const { page } = await load(link.href);
    // The work may have changed meanwhile, and the link with it.
    if (link.isConnected && !link.hasAttribute("data-load")) place.replaceChildren(...page.getElementById("lines").childNodes);
    showRemarks();
  } catch (error) {
    link.textContent = `Show this diff (${error.message})`;
  }
}

function showRemarks() {
  for (const { name, text } of remarks()) {
    const remark = JSON.parse(name);
    const file = all("#diff .file").find((file) => file.dataset.path === remark.file);
    const line = file?.querySelector(`i[data-${remark.is_removed ? "old" : "new"}="${remark.line}"]`)?.parentNode;
    if (line) fieldUnder(line, text);
  }
  countRemarks();
}

function countRemarks() {
  const count = remarks().length;
  one("#dock").classList.toggle("has-remarks", count > 0);
  for (const place of all(".remark-count")) say(place, count ? ` (${count} remark${count === 1 ? "" : "s"})` : "");
}

// Returns the field for a remark on this line, and adds it if there is none.
function fieldUnder(line, text = "") {
  if (!line.nextElementSibling?.matches(".remark")) {
    const { old: oldNumber, new: newNumber } = line.firstElementChild.dataset;
    const path = line.closest(".file").dataset.path;
    line.after(copyOf("remark"));
    const field = line.nextElementSibling.querySelector("textarea");
    const place = { file: path, line: Number(newNumber || oldNumber), is_removed: !newNumber };
    field.name = JSON.stringify({ ...place, code: line.textContent.slice(1) });
    field.ariaLabel = field.dataset.about = `Remark on ${path}, ${newNumber ? "line" : "removed line"} ${place.line}`;
    field.value = text;
  }
  return line.nextElementSibling.querySelector("textarea");
}

function startRemark(line) {
  for (const field of all(".remark textarea")) if (!field.value) field.closest(".remark").remove();
  fieldUnder(line).focus();
}

function focusLine(line) {
  line.tabIndex = -1;
  line.focus();
}

// A mouse has to hit the line's number, since it also selects text.
on("click", LINE, (line, event) => (event.target.matches("i") || event.pointerType === "touch") && startRemark(line));

on("input", ".remark textarea", countRemarks);

on("click", ".remark button", (button) => {
  const remark = button.closest(".remark");
  const field = remark.querySelector("textarea");
  field.value = "";
  keep(field);
  focusLine(remark.previousElementSibling);
  remark.remove();
  countRemarks();
});

on("keydown", ".remark textarea", (field, event) => {
  if (event.key !== "Escape") return;
  focusLine(field.closest(".remark").previousElementSibling);
  if (!field.value) field.closest(".remark").remove();
});

// A file takes one stop of the Tab key. The arrow keys go through its lines.
on("keydown", ".file[data-for] .diff", (diff, event) => {
  if (event.target.closest(".remark")) return;
  const lines = all(LINE, diff);
  const place = lines.indexOf(event.target);
  const next = lines[place + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (next) focusLine(next);
  else if (event.key === "Enter" && place >= 0) startRemark(event.target);
  else return;
  event.preventDefault();
});

on("toggle", "details.file[open]", fillInDiffs);

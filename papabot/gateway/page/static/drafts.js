// Keeps what a person has typed until it is sent.
//
// A field belongs to the nearest element with `data-for`, which names what it is typed for: one question, one piece of
// work. Its draft returns only to a field for the same thing. If that thing has gone, the draft is listed as not sent.

import { all, copyOf, on, one } from "./dom.js";

const FIELD = "[data-for] :is(textarea, select, input:not([type=hidden], [type=checkbox]))";
const keyOf = (subject, name) => JSON.stringify([subject, name]);
const subjectOf = (field) => field.closest("[data-for]").dataset.for;
const stored = () => Object.values(sessionStorage).map((value) => JSON.parse(value));

export const draftsFor = (...subjects) => stored().filter((draft) => subjects.includes(draft.subject));

export const forget = ({ subject, name }) => sessionStorage.removeItem(keyOf(subject, name));

export function keep(field) {
  const [subject, name, text] = [subjectOf(field), field.name, field.value];
  if (text === field.defaultValue) return forget({ subject, name });
  const label = field.dataset.about ?? field.closest("[data-for]").dataset.about;
  sessionStorage.setItem(keyOf(subject, name), JSON.stringify({ subject, name, text, label, page: location.pathname }));
}

const filled = new WeakSet();

export function restoreDrafts() {
  for (const field of all(FIELD).filter((field) => !filled.has(field))) {
    filled.add(field);
    const draft = draftsFor(subjectOf(field)).find((draft) => draft.name === field.name);
    if (draft) field.value = draft.text;
  }
  listUnsent();
}

const listed = new WeakMap();

function listUnsent() {
  const present = new Set(all("[data-for]").map((element) => element.dataset.for));
  const unsent = stored().filter((draft) => draft.page === location.pathname && !present.has(draft.subject));
  const list = one("#unsent");
  if (JSON.stringify(unsent) === JSON.stringify([...list.children].map((item) => listed.get(item)))) return;
  list.replaceChildren(
    ...unsent.map((draft) => {
      const item = copyOf("unsent-item");
      item.querySelector("b").textContent = draft.label;
      item.querySelector("q").textContent = draft.text;
      listed.set(item, draft);
      return item;
    }),
  );
}

on("input", FIELD, keep);

on("click", "#unsent button", (button) => {
  const draft = listed.get(button.closest("li"));
  const note = one("#decision textarea");
  if (button.name === "reuse") {
    note.value = [note.value, draft.name === "note" ? draft.text : `${draft.label}: ${draft.text}`].join("\n").trim();
    keep(note);
  }
  forget(draft);
  listUnsent();
  (note ?? one("main")).focus({ preventScroll: true });
});

// Sends every form that changes something. The server answers with a refusal, or with the page to show next.

import { remarks } from "./diffs.js";
import { on, one } from "./dom.js";
import { draftsFor, forget } from "./drafts.js";
import { show } from "./live.js";
import { load } from "./server.js";

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form));
  const sentRemarks = takesRemarks(button) ? remarks() : [];
  body.set("remarks", JSON.stringify(sentRemarks.map(({ name, text }) => ({ ...JSON.parse(name), text }))));
  const refusal = form.querySelector(".refusal");
  refusal.textContent = "";
  form.ariaBusy = "true";
  try {
    const { page, url } = await load(button?.getAttribute("formaction") ?? form.action, { method: "POST", body });
    // What was typed while the request was under way has not been sent.
    for (const draft of draftsFor(form.dataset.for).filter(({ name, text }) => body.get(name) === text)) {
      forget(draft);
      if (draft.name === "note") form.elements.note.value = "";
    }
    sentRemarks.forEach(forget);
    if (url.pathname !== location.pathname) return location.assign(url);
    form.ariaBusy = null;
    history.replaceState(null, "", url);
    show(page, { unpin: Boolean(form.closest("[data-pinned]")) });
    (one("#notice:not(:empty)") ?? one("main")).focus({ preventScroll: true });
  } catch (error) {
    form.ariaBusy = null;
    refusal.textContent = `Not done: ${error.message}`;
    refusal.focus();
  }
}

const takesRemarks = (button) => Boolean(button?.querySelector(".remark-count"));

on("submit", "form[method=post]", (form, event) => {
  event.preventDefault();
  const button = event.submitter;
  const leavesRemarks = form.closest("#decision") && remarks().length > 0 && !takesRemarks(button);
  const question = [button?.dataset.confirm, leavesRemarks && "Your remarks on lines will not be sent. Go on?"].filter(Boolean).join(" ");
  if (!form.ariaBusy && (!question || confirm(question))) send(form, button);
});

// Ctrl+Enter sends a text that the form exists for. It never approves, since a note for that is optional.
on("keydown", "form textarea[required]", ({ form }, event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit(form.querySelector("button"));
});

// The second click of a double click would hit whatever has taken the first one's place.
let beganOnButton = false;
for (const type of ["mousedown", "click"]) {
  on(type, "html", (_, event) => {
    if (event.detail <= 1) beganOnButton = Boolean(event.target.closest("button"));
    else if (beganOnButton) event.preventDefault();
  });
}

// The Back button can bring a page back as it was left, in the middle of sending.
addEventListener("pageshow", (event) => event.persisted && location.reload());

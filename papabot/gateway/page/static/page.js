// The page's script. The server draws everything, so all but remarks on lines also works without it.

import { all, on, one } from "./dom.js";
import "./forms.js";

// The keys j and k step through a task's thread.
on("keydown", "body", (_, event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  const messages = all(".timeline details");
  const next = messages[messages.findIndex((message) => message.open) + step];
  if (!next) return;
  messages.forEach((message) => (message.open = message === next));
  next.querySelector("summary").focus();
});

// Whatever gets the focus is scrolled clear of the bar at the bottom.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.scrollPaddingBottom = `${target.offsetHeight + 16}px`;
}).observe(one("#dock"));

one(".graph .found")?.scrollIntoView({ block: "nearest", inline: "center" });

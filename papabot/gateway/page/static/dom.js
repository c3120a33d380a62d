// Short ways to find and make elements.

export const one = (selector) => document.querySelector(selector);

export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Returns a copy of the element in the <template> with this id.
export const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

// Handles an event on any element that matches, also one that is added later.
export function on(type, selector, handle) {
  const listener = (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  };
  // Some events do not bubble, so all are caught on their way down.
  document.addEventListener(type, listener, true);
}

// Setting the same text again would make a screen reader repeat it.
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

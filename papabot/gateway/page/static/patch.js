// Brings a part of the page in line with a fresh copy from the server, touching only what differs.
//
// The templates steer this with attributes:
//   data-client   The script or the person owns the content, so it is left alone.
//   data-version  The content is skipped while this value is the same.
//   data-pinned   The content is what a person is deciding on. It is left alone if `keepsPinned` is set.
//   data-steady   A card that has gone stays in place while the pointer or the focus is near, so that no other moves.

export function patch(node, fresh, keepsPinned) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.matches("[data-client], [aria-busy]") || node.isEqualNode(fresh)) return;
  if (node.dataset.version && node.dataset.version === fresh.dataset.version) return;
  if (keepsPinned && "pinned" in node.dataset) return;

  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
    else if (node.getAttribute(name) !== fresh.getAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
  }

  // Children are paired by `kind`, so what a person is typing in or about to click never changes its meaning.
  const unpaired = new Set(node.childNodes);
  const candidates = new Map();
  for (const old of [...unpaired].reverse()) {
    if (old.inert) continue;
    if (!candidates.has(kind(old))) candidates.set(kind(old), []);
    candidates.get(kind(old)).push(old);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const old = candidates.get(kind(child))?.pop();
    if (!old) return child;
    unpaired.delete(old);
    patch(old, child, keepsPinned);
    return old;
  });
  for (const old of unpaired) {
    if (old.matches?.("[data-steady]:is(:hover, :focus-within) > article")) fade(old);
    else old.remove();
  }

  // A node that is moved loses its focus and its scroll position, so elements that are in order stay where they are.
  let next = node.firstChild;
  for (const child of wanted) {
    if (child.parentNode === node && child.nodeType === Node.ELEMENT_NODE && isAtOrAfter(next, child)) next = child;
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

const kind = (node) => `${node.nodeName}#${node.id ?? ""}#${node.dataset?.for ?? ""}`;

const isAtOrAfter = (start, node) =>
  start === node || Boolean(start?.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);

// Nothing more can be typed for what has gone, or done about it.
function fade(card) {
  card.inert = true;
  for (const form of card.querySelectorAll("[data-for]")) delete form.dataset.for;
}

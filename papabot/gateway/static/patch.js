// Brings a part of the page in line with a fresh copy from the server, touching only what differs.
//
// The templates steer this with attributes:
//   data-client   The script or the person owns the content, so it is left alone.
//   data-version  The content is skipped while this value is the same.
//   data-pinned   The content is what a person is deciding on. It is replaced only when they ask.
//   data-steady   A card that has gone stays in place while the pointer or the focus is near, so that no other moves.

export function patch(node, fresh, { unpin = false } = {}) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.matches("[data-client], [aria-busy]") || node.isEqualNode(fresh)) return;
  if (node.dataset.version && node.dataset.version === fresh.dataset.version) return;
  if ("pinned" in node.dataset && node.dataset.seen !== fresh.dataset.seen && !unpin) return;

  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
    else if (node.getAttribute(name) !== fresh.getAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
  }

  // Children are paired by tag and id, so what a person is typing in or about to click never changes its meaning.
  const unpaired = new Set(node.childNodes);
  const candidates = new Map();
  for (const old of [...unpaired].reverse()) {
    if (!candidates.has(kind(old))) candidates.set(kind(old), []);
    candidates.get(kind(old)).push(old);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const old = candidates.get(kind(child))?.pop();
    if (!old) return child;
    unpaired.delete(old);
    patch(old, child, { unpin });
    return old;
  });
  for (const old of unpaired) {
    if (mustStay(old)) old.classList.add("gone");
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

const kind = (node) => `${node.nodeName}#${node.id ?? ""}`;

const isAtOrAfter = (start, node) =>
  start === node || Boolean(start?.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);

function mustStay(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return false;
  if ([...node.querySelectorAll("textarea")].some((note) => note.value)) return true;
  return node.matches("[data-steady]:is(:hover, :focus-within) > article");
}

// Whatever a user wrote reaches the page through textContent only.

export const $ = (selector) => document.querySelector(selector);

export const element = (tag, textContent, more = {}) => Object.assign(document.createElement(tag), { textContent }, more);

export function say(node, text) {
  node.textContent = text || "";
  node.hidden = !text;
}

const drawn = new Map();

// Redrawing what has not changed would take away the focus, the selection and tooltips.
export function changed(part, content) {
  const before = drawn.get(part);
  drawn.set(part, JSON.stringify(content));
  return before !== drawn.get(part);
}

// Finds and makes elements. Text from a log only ever becomes a text node, and never markup.

/** @param {string} id @returns {HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id @returns {HTMLInputElement} */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {string} tag A tag, then a dot and a class if it has one.
 * @param {...Content} children @returns {HTMLElement}
 */
export function element(tag, ...children) {
  const [name, className] = tag.split(".");
  const node = document.createElement(name);
  if (className) node.className = className;
  node.append(...children.flatMap((child) => child || []));
  return node;
}

/** @param {string} text @param {() => unknown} action @returns {HTMLElement} */
export function actionLink(text, action) {
  const link = element("a", text);
  link.setAttribute("href", "#");
  link.addEventListener("click", (event) => {
    event.preventDefault();
    action();
  });
  return link;
}

/** @param {string} text @param {() => unknown} action @param {boolean} [isPressed] @returns {HTMLElement} */
export function actionButton(text, action, isPressed) {
  const button = element("button", text);
  if (isPressed !== undefined) button.ariaPressed = String(isPressed);
  button.addEventListener("click", action);
  return button;
}

/** Scrolls a panel to an element, but not the page. @param {Element | null} target */
export function scrollWithinPanel(target) {
  const panel = target?.closest(".panel > div");
  if (!target || !panel) return;
  const [inner, outer] = [target.getBoundingClientRect(), panel.getBoundingClientRect()];
  // The top 70 pixels may be covered by a table's sticky header.
  if (inner.top < outer.top + 70 || inner.bottom > outer.bottom)
    panel.scrollTop += inner.top - (outer.top + outer.bottom) / 2;
}

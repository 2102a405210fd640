// Elements. Text from a log only ever becomes a text node.

/** @param {string} id @returns {HTMLElement} */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id @returns {HTMLInputElement} */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @param {string} tag A tag, then a dot and a class if it has one.
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
export function element(tag, ...children) {
  const [name, className] = tag.split(".");
  const made = document.createElement(name);
  if (className) made.className = className;
  made.append(...children);
  return made;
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

/** Scrolls the nearest pane to an element, and leaves the page where it is. @param {Element | null} target */
export function scrollToInPane(target) {
  const pane = target?.closest(".pane > div");
  if (!target || !pane) return;
  const [inner, outer] = [target.getBoundingClientRect(), pane.getBoundingClientRect()];
  // A table's header stays at the top of its pane.
  if (inner.top < outer.top + 70 || inner.bottom > outer.bottom)
    pane.scrollTop += inner.top - (outer.top + outer.bottom) / 2;
}

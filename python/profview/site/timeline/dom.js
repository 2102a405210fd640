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

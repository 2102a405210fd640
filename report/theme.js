// Light or dark: as the button or a notebook has chosen, or else as the system has.

const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

/** @returns {string} */
export function currentTheme() {
  return root.dataset.theme ?? (system.matches ? "dark" : "light");
}

/** @param {string} theme */
export function chooseTheme(theme) {
  root.dataset.theme = root.style.colorScheme = theme;
  document.dispatchEvent(new Event("profview-theme"));
}

export function followTheme() {
  system.addEventListener("change", () => document.dispatchEvent(new Event("profview-theme")));
  if (parent === window) return;
  // A notebook's frame is sandboxed, and so must ask for the notebook's theme.
  addEventListener("message", ({ source, data }) => {
    const theme = data?.profviewTheme;
    if (source === parent && ["light", "dark"].includes(theme)) chooseTheme(theme);
  });
  parent.postMessage("profview-theme?", "*");
}

// Runs in a notebook's own page, and tells profview's frames in it which theme it has.

if (!("profviewThemes" in window)) {
  /** @type {WeakMap<Element, string>} What each frame was last told. */
  const told = new WeakMap();
  Object.assign(window, { profviewThemes: told });

  /** @param {MessageEventSource | null} asking A frame that has just loaded. */
  const tell = (asking) => {
    for (const frame of document.querySelectorAll("iframe")) {
      if (!frame.classList.contains("profview-frame")) continue;
      // Each kind of notebook marks its theme in its own way, but all write light on dark.
      const [red, green, blue] = getComputedStyle(frame).color.match(/[\d.]+/g) ?? [];
      const theme = Number(red) + Number(green) + Number(blue) > 384 ? "dark" : "light";
      if (told.get(frame) === theme && frame.contentWindow !== asking) continue;
      told.set(frame, theme);
      frame.contentWindow?.postMessage({ profviewTheme: theme }, "*");
    }
  };

  addEventListener("message", ({ source, data }) => data === "profview-theme?" && tell(source));
  const observer = new MutationObserver(() => tell(null));
  for (const element of [document.documentElement, document.body]) {
    observer.observe(element, { attributes: true });
  }
  // A theme's style sheet may arrive after the attribute that names it.
  document.addEventListener("load", () => tell(null), true);
}

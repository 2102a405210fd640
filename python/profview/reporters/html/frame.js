// Runs in a notebook's frame, which is sandboxed and so must ask for the notebook's theme.

addEventListener("message", ({ source, data }) => {
  if (source === parent && ["light", "dark"].includes(data?.profviewTheme)) {
    document.documentElement.dataset.theme = data.profviewTheme;
  }
});
parent.postMessage("profview-theme?", "*");

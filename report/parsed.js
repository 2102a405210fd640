/** Settles once the whole file is read. Plotly and the timeline come last in it, after the code. */
export const documentParsed = new Promise((resolve) => {
  if (document.readyState === "loading") addEventListener("DOMContentLoaded", resolve);
  else resolve(null);
});

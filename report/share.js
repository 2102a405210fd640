// The two ways to send a view: its address, and a copy of the file that opens on it.

import { byId, element } from "../viewer/dom.js";
import { documentParsed } from "./parsed.js";
import { address, hasAddress } from "./state.js";

const SAID_FOR_MS = 2500;

/** @param {HTMLElement} button */
async function copyLink(button) {
  const { href } = Object.assign(new URL(location.href), { hash: address() });
  try {
    await navigator.clipboard.writeText(href);
  } catch {
    // A browser has no clipboard for a page that another host serves unencrypted.
    prompt("Copy this link:", href);
    return;
  }
  button.textContent = "Copied";
  setTimeout(() => {
    button.textContent = "Copy link";
  }, SAID_FOR_MS);
}

/** @param {string} start The markup up to this script, as it was before anything was drawn. */
async function saveCopy(start) {
  await documentParsed;
  const rest = [...document.querySelectorAll("body > script")].map((each) => each.outerHTML);
  // An address has neither quotes nor brackets, which `URLSearchParams` escapes.
  const view = String(new URLSearchParams(address())).replaceAll("&", "&amp;");
  const parts = [
    `<!doctype html><html lang="en">${start}`,
    `<input id="saved-view" type="hidden" value="${view}">`,
    ...rest,
  ];
  const href = URL.createObjectURL(new Blob(parts, { type: "text/html" }));
  const download = `${byId("title").textContent}.html`;
  Object.assign(element("a"), { href, download }).click();
}

/** This must run before anything changes the page. */
export function startSharing() {
  byId("copy-link").onclick = () => copyLink(byId("copy-link"));
  const save = document.getElementById("save-copy");
  const start = save ? document.head.outerHTML + byId("page").outerHTML : "";
  if (save) save.onclick = () => saveCopy(start);
  byId("copy-link").hidden = !hasAddress;
}

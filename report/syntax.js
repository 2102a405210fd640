// Colours one line of a program. The page has only some lines of a file, so each is read alone.

import { element } from "../viewer/dom.js";

const PYTHON_WORDS =
  "and as assert async await break class continue def del elif else except finally for from " +
  "global if import in is lambda nonlocal not or pass raise return try while with yield " +
  "True False None";
// Those of C++, CUDA, Regent, Julia and Fortran that a statement or a header is likely to have.
const OTHER_WORDS =
  "auto bool break call case catch char const continue delete do double else end false float for " +
  "function if in int long new nullptr return static struct subroutine switch task template then " +
  "throw true try unsigned var void while";
/** @type {Record<string, string>} What starts a comment, where that is not "//". */
const COMMENTS = { py: "#", pyx: "#", jl: "#", rg: "--", f: "!", f90: "!" };

/** @type {Map<string, RegExp>} */
const patterns = new Map();

/** @param {string} suffix @returns {RegExp} A pattern whose groups are named after CSS classes. */
function patternOf(suffix) {
  const words = suffix.startsWith("py") ? PYTHON_WORDS : OTHER_WORDS;
  const groups = {
    comment: `${Object.hasOwn(COMMENTS, suffix) ? COMMENTS[suffix] : "//"}.*`,
    string: String.raw`"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`,
    keyword: String.raw`\b(?:${words.replaceAll(" ", "|")})\b`,
    number: String.raw`\b\d[\w.]*(?:(?<=e)[-+]\d+)?`,
    call: String.raw`\b[A-Za-z_]\w*(?=\()`,
  };
  const either = Object.entries(groups).map(([name, pattern]) => `(?<${name}>${pattern})`);
  return new RegExp(either.join("|"), "g");
}

/** Generated code can have very long lines, which are not worth the time. */
const LONGEST_LINE = 2000;

/** @param {string} text @param {string} file The name of its file. @returns {HTMLElement} */
export function coloured(text, file) {
  const suffix = file.slice(file.lastIndexOf(".") + 1).toLowerCase();
  const pattern = patterns.get(suffix) ?? patternOf(suffix);
  patterns.set(suffix, pattern);
  const code = element("code.syntax");
  let done = 0;
  for (const found of text.slice(0, LONGEST_LINE).matchAll(pattern)) {
    const [kind] = Object.entries(found.groups ?? {}).find(([, part]) => part) ?? [];
    code.append(text.slice(done, found.index), element(`span.${kind}`, found[0]));
    done = found.index + found[0].length;
  }
  code.append(text.slice(done));
  return code;
}

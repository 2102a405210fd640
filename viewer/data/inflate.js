// Unpacks the data that a page holds as text.

/** @param {string} base64 Deflated bytes, with no header. @returns {Response} The bytes. */
export function inflated(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Response(packed).body?.pipeThrough(new DecompressionStream("deflate-raw"));
  return new Response(stream);
}

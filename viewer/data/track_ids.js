// A selection must name its rows even while they are folded away or not yet loaded. So each row has
// a track id: one number made of the positions of its section, its group and itself. Ids rise from
// the top of the timeline to the bottom. In the page's address, an id is written as "2.0.5".

export const IDS_PER_SECTION = 1e9;
export const IDS_PER_GROUP = 1e6;

/** @param {number} section @returns {number} */
export function trackIdOf(section, group = 0, row = 0) {
  return section * IDS_PER_SECTION + group * IDS_PER_GROUP + row;
}

/** @param {number} id @returns {[section: number, group: number, row: number]} */
export function splitTrackId(id) {
  const group = Math.floor((id % IDS_PER_SECTION) / IDS_PER_GROUP);
  return [Math.floor(id / IDS_PER_SECTION), group, id % IDS_PER_GROUP];
}

/** @param {number} id @returns {string} */
export const formatTrackId = (id) => splitTrackId(id).join(".");

/** @param {string} text @returns {number} NaN if the text is no track id. */
export function parseTrackId(text) {
  const [section, group, row] = text.split(".").map(Number);
  return /^\d+\.\d+\.\d+$/.test(text) ? trackIdOf(section, group, row) : NaN;
}

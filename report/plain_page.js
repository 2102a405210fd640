// Starts the pages of the other commands, which have only figures and tables.

import { drawFigures } from "./figures.js";
import { makeSortable } from "./tables.js";
import { followTheme } from "./theme.js";

makeSortable(document);
followTheme();
drawFigures(document);
document.addEventListener("profview-theme", () => drawFigures(document));

// The types that several modules share. All times are in nanoseconds.

/** A start and a stop. */
type Span = [number, number];
/** Where a blob is stored: a script's name, and a position in that script. */
type BlobAddress = [string, number];

/** What the viewer knows of the whole run from the start. */
interface RunIndex {
  start: number;
  stop: number;
  sections: Section[];
  /** The number of items, of items in a chunk, and of chunks in a script. */
  items: number;
  chunkItems: number;
  fileChunks: number;
  /** The name of each key that an item may have, and how its values are stored. */
  keys: [string, string][];
  /** The categories that search counts apart, such as "tasks" and "transfers". */
  categories: string[];
  /** The number of columns in a tile's summary, and of bins in the machine's counters. */
  columns: number;
  machineBins: number;
  largestPeak: number | null;
  /** Whether the program uses Legate, and not Legion itself. */
  isLegate: boolean;
  /** What reports call the program's own code: "your Python", or "your own code". */
  ownCode: string;
  /** The colour of each line, and of each task that has no line. */
  colours: Map<string, number>;
  /** Whether the logs say what waited for what. */
  hasGraph: boolean;
  /** Whether Legion's own tasks and calls were left out, to keep a page small. */
  lacksInternals: boolean;
  /** Without a clock, samples are drawn a second apart. */
  hasClock: boolean;
  /** Whether records are missing, so that bytes are lower bounds. */
  isPartial: boolean;
  /** The innermost line and function of each recorded call stack, and the stack that called it. */
  stacks: ([string, string, number | null] | null)[];
}

/** A node, or the whole machine. */
interface Section {
  name: string;
  node: number | null;
  /** The names of its groups. */
  kinds: string[];
  /** Its busy share over the run, that share in thousandths for each bin, and its peak bytes. */
  activity: { busy: number | null; bins: number[]; peak: number };
  address: BlobAddress;
}

/** A section's processors or memories of one kind, its channels, its Python, or the critical path. */
interface Group {
  name: string;
  family: "processor" | "memory" | "channel" | "path" | "python";
  rows: Row[];
  /** The first counter is that of the whole group. */
  counters: Counter[];
  labels: Label[];
  /** Whether its processors run the application's tasks. */
  isApplication: boolean;
  section: number;
  /** The track id of its first row. */
  firstId: number;
  rootTile: Tile;
}

/** One processor, memory or channel. Bars that overlap in time lie in different lanes. */
interface Row {
  name: string;
  /** Runs of lanes from top to bottom, each as a count and a height. */
  lanes: [number, number][];
  /** The position of a memory's own counter in its group. */
  counter: number | null;
}

/** Some rows of a group, by their positions. */
type GroupRows = { group: Group; rows: number[] };

/** What many bars share. The note is usually a source line, and a tag is such as "warm-up", or an instance's writer. */
interface Label {
  name: string;
  note: string;
  kind: string;
  tag: string | null;
  /** The call stack that called the function of its line. */
  caller: number | null;
}

/** A value that changes over time, drawn as a curve. */
interface Counter {
  /** Busy rows, busy rows of the machine in thousandths, live bytes, or bytes a second. */
  unit: "busy" | "share" | "bytes" | "rate";
  /** The value when all rows are busy, or else the peak. */
  max: number;
  peakTime: number | null;
  /** A static memory's size, or a dynamic one's high-water mark. */
  capacity: number | null;
  model: "static" | "dynamic" | "unknown" | null;
}

/** A counter within a tile: its maximum and mean from each time to the next, or to `stop`. */
type Steps = { time: Float64Array; max: Float64Array; mean: Float64Array; stop: number };

/** A group's data from `start` to `stop`. Its bars may reach further, from `first` to `last`. */
interface Tile {
  start: number;
  stop: number;
  first: number;
  last: number;
  address: BlobAddress;
  children: Tile[];
}

/** Bars, with an array for each field. A task has one bar for each time that it runs or waits. */
interface Bars {
  lane: Float64Array;
  start: Float64Array;
  stop: Float64Array;
  /** See `data/bars.js`. */
  style: Float64Array;
  /** The item's id. The bars of a summary have none, and those of Python are no items. */
  id: Float64Array | null;
  /** A transfer's bytes, a call's id less its task's, or 1 on each bar of a task but its first. */
  amount: Float64Array | null;
}
type BarRef = { bars: Bars; at: number };

/** The bars and counter steps of the tiles that a view shows. */
type Layers = { bars: Bars[]; steps: Steps[][] };

/** The details of a task, call, transfer or instance by key, or an entry of one of its lists. */
// biome-ignore lint/suspicious/noExplicitAny: the data files say which keys there are.
type Item = Record<string, any>;
/** An item that waited to become ready or, with an entry of its `Waits`, to go on. */
type Waiter = { item: Item; wait?: Item };

/** One horizontal band of the timeline: a header, a row, the steps, or the map of nodes. */
interface Track {
  type: "section" | "group" | "row" | "steps" | "nodes" | "loading";
  name: string;
  /** Its entry in `view.toggled`, or "" if it cannot be folded. */
  foldKey: string;
  open: boolean;
  section: number;
  /** The track ids that it stands for. A header stands for all the rows under it. */
  firstId: number;
  lastId: number;
  top: number;
  height: number;
  group?: Group;
  row?: Row;
  /** The position of its counter in its group, or -1. */
  counter: number;
  /** The height of the counter, which includes the note above its curve. */
  counterHeight: number;
  noteHeight: number;
  firstLane: number;
  laneCount: number;
  /** Where each lane starts, and the last ends. With only two edges, all lanes share that space. */
  edges: Float32Array;
}

/** A part of the plot that scrolls as one. A track is drawn at `top + track.top - scroll`. */
type Viewport = { tracks: Track[]; top: number; height: number; scroll: number };

/** The track under the pointer, the height within it, and the time by which a click may miss. */
type Hit = { track: Track; y: number; time: number; tolerance: number };

/** What a panel shows as a value. With `undefined` or `false`, it leaves the line out. */
type Content = Node | string | undefined | null | false;

type Theme = typeof import("./render/colours.js").LIGHT;
type Renderer = import("./render/renderers.js").Renderer;

// Number formatting, and the page's text, tile (labeled value) and table elements. A value's origin
// is its provenance, such as "measured" or "estimated". Strings from the result are inserted only
// as text nodes, never as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

// Maps a command's name to a function from its JSON result to the page's elements.
const views = {};

function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) =>
  populateElement(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

const isNumber = (value) => Number.isFinite(value);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const findMin = (values) => values.reduce((a, b) => (isNumber(b) && b < a ? b : a), Infinity);
const findMax = (values) => values.reduce((a, b) => (isNumber(b) && b > a ? b : a), -Infinity);
const formatPlural = (count, word) => `${count} ${word}${count === 1 ? "" : "s"}`;

// Escapes control and bidirectional characters, which could hide or reorder the rest of a name.
const escapeControls = (text) =>
  text.replace(
    /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu,
    (c) => `\\u{${c.codePointAt(0).toString(16)}}`,
  );

const PREFIXES = [
  [1e9, "G"],
  [1e6, "M"],
  [1e3, "k"],
  [1, ""],
  [1e-3, "m"],
  [1e-6, "µ"],
  [1e-9, "n"],
];
// Each is [scale in seconds, symbol, the shortest time that uses it].
const LONG_TIME_UNITS = [
  [3600, "h", 3 * 3600],
  [60, "min", 1000],
];

// Selects the multiple of `unit` in which to display `value`. Returns [scale, symbol], such as
// [1e-3, "mA"].
function selectScale(value, unit) {
  if (unit === "%") return [0.01, unit];
  const magnitude = Math.abs(value) || 1;
  const longUnit =
    unit === "s" && LONG_TIME_UNITS.find(([, , minSeconds]) => magnitude >= minSeconds);
  if (longUnit) return longUnit;
  if (!/^(A|B|Hz|J|MAC|s|V|W|Ω)$/.test(unit)) return [1, unit];
  const [factor, prefix] = PREFIXES.find(([factor]) => magnitude >= factor) ?? PREFIXES.at(-1);
  return [factor, prefix + unit];
}

const countDecimals = (step) => clamp(Math.ceil(-Math.log10(step) - 1e-9), 0, 9);

// Formats `value` at the scale and precision of `reference`: four significant digits for volts,
// three for other units.
function formatQuantity(value, unit = "", reference = value) {
  if (!isNumber(value)) return "–";
  const [scale, symbol] = selectScale(reference, unit);
  const step = Math.max((Math.abs(reference / scale) || 100) / (symbol === "V" ? 1000 : 100), 1e-5);
  return (
    (value / scale).toFixed(countDecimals(step)) + (symbol && symbol !== "%" ? " " : "") + symbol
  );
}

const formatInteger = (value) => (isNumber(value) ? value.toLocaleString("en") : "–");

function formatRatio(ratio) {
  if (!isNumber(ratio)) return "";
  return `${ratio < 1 ? "−" : "+"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`;
}

const getColourClass = (index) => `c${index % 6}`;
const createBadge = (origin) => origin && html("span", { class: `badge ${origin}` }, origin);
const createRemark = (text) => text && html("small", {}, text);
const createNote = (text) => text && html("p", { class: "note" }, escapeControls(text));
const createSection = (title, ...content) =>
  html("section", {}, html("h2", {}, escapeControls(title)), content);

// Each item is [label, text, origin, ...remarks]. Items without a value are omitted.
function createTiles(...items) {
  const createTile = ([label, text, origin, ...remarks]) =>
    html(
      "div",
      {},
      html("dt", {}, label),
      html("dd", {}, text),
      html("dd", {}, createBadge(origin), remarks.map(createRemark)),
    );
  return html("dl", {}, items.filter((item) => item && item[1] !== "–").map(createTile));
}

// A column is {title, origin, isText, cell(row, index)}. A long table starts collapsed.
function createTable(rows, ...columns) {
  const INITIAL_ROW_COUNT = 10;
  if (!rows.length) return null;
  columns = columns.filter(Boolean);
  const getAlignment = (column) => ({ class: column.isText ? "text" : "number" });
  const headerCells = columns.map((column) =>
    html("th", getAlignment(column), column.title, createBadge(column.origin)),
  );
  const createRow = (row, index) =>
    html(
      "tr",
      {},
      columns.map((column) => html("td", getAlignment(column), column.cell(row, index))),
    );
  const body = html("tbody", {}, rows.slice(0, INITIAL_ROW_COUNT).map(createRow));
  const expandButton =
    rows.length > INITIAL_ROW_COUNT && html("button", {}, `Show all ${rows.length}`);
  if (expandButton)
    expandButton.onclick = () => {
      body.replaceChildren();
      populateElement(body, {}, rows.map(createRow));
      expandButton.remove();
    };
  return html(
    "div",
    { class: "table" },
    html("table", {}, html("thead", {}, html("tr", {}, headerCells)), body),
    expandButton,
  );
}

// A column of row[key] that wraps at slashes. Returns false if it would be empty.
function createTextColumn(rows, title, key) {
  const cell = (row) =>
    escapeControls(row[key] ?? "")
      .split(/(?=\/)/)
      .map((part) => [part, html("wbr", {})]);
  return rows.some((row) => row[key]) && { title, isText: true, cell };
}

// A column of the numbers row[key], all at one scale. A `unit` of null formats them as integers.
// `remark` appends to a cell. Returns false if no row has a value.
function createMetricColumn(rows, title, key, unit, remark = () => null) {
  const reference = findMax(rows.map((row) => Math.abs(row[key] ?? NaN)));
  const formatValue = (value) =>
    unit === null ? formatInteger(value) : formatQuantity(value, unit, reference);
  const cell = (row, index) => [formatValue(row[key]), remark(row, index)];
  return isNumber(reference) && { title, origin: rows[0].origin?.[key], cell };
}

// A table of objects from the JSON result. A column is [title, key] for text, or [title, key, unit]
// for numbers.
const createResultTable = (rows, ...columns) =>
  createTable(
    rows,
    ...columns.map((spec) =>
      (spec.length === 2 ? createTextColumn : createMetricColumn)(rows, ...spec),
    ),
  );

function createBar(fraction, classes) {
  const fillElement = html("i", { class: classes });
  fillElement.style.width = `${100 * clamp(fraction, 0, 1)}%`;
  return html("span", { class: "bar" }, fillElement);
}

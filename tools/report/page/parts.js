// Elements, numbers and tables. Text from the trace reaches the page only as text nodes, through `visible`.

// Controls and marks that would reorder the text around them are spelled out.
function visible(text) {
  const hidden = /[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
  return String(text).replace(hidden, (c) => {
    const code = c.charCodeAt(0).toString(16);
    return code.length > 2 ? "\\u" + code.padStart(4, "0") : "\\x" + code.padStart(2, "0");
  });
}

// element("p.faint", "text", [more], child). False, null and empty children are left out.
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (child) node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

function scaled(value, base, units) {
  if (value === null) return "unknown";
  let unit = 0;
  for (; Math.abs(value) >= base && unit < units.length - 1; unit++) value /= base;
  return value.toFixed(!unit || value >= 100 ? 0 : value >= 10 ? 1 : 2) + " " + units[unit];
}

const count = (value) => (value === null ? "unknown" : value.toLocaleString("en-US"));
const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const orUnknown = (value) => value ?? "unknown";
const processName = (item) => (item.rank === null ? `pid ${item.pid}` : `rank ${item.rank}`);

function duration(ns) {
  if (ns >= 7200e9) return (ns / 3600e9).toFixed(1) + " h";
  return ns >= 600e9 ? (ns / 60e9).toFixed(1) + " min" : scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
}

function omitted(list, command) {
  const text = `${count(list.omitted)} more are left out to keep this page small: gputrace ${command} has them.`;
  return list.omitted > 0 && element("p.faint", text);
}

// Unknown values come last, whichever way the column is sorted.
function compareBy(key, direction) {
  return ({ [key]: a = null }, { [key]: b = null }) =>
    a === null || b === null ? (a === null) - (b === null) : direction * (a < b ? -1 : a > b ? 1 : 0);
}

const FIRST_ROWS = 12;

// By the names that tools/render/table.c gives the units.
const NUMBER_FORMATS = {
  id: String,
  count,
  bytes,
  duration,
  time: (ns) => (ns / 1e9).toFixed(6) + " s",
  real: (value) => value.toPrecision(3),
  share: (value) => (100 * value).toFixed(1) + "%",
};
const OTHER_FORMATS = { flag: (value) => (value ? "yes" : "no"), JSON: (value) => (typeof value === "string" ? value : JSON.stringify(value)) };

function cellText(value = null, { unit, sparse, nonzero }) {
  if (value === null) return sparse ? "" : "unknown";
  return nonzero && !value ? "" : (NUMBER_FORMATS[unit] ?? OTHER_FORMATS[unit] ?? String)(value);
}

function cell(item, column, largest) {
  const value = item[column.key];
  const isEstimate = item.source === "sampled" && value && column.unit === "duration" && !/^(host|wait)_/.test(column.key);
  const kind = column.unit in NUMBER_FORMATS ? "number" : column.long || column.unit === "JSON" ? "long" : "whole";
  const styles = [kind, column.code && "mono", column.alarm && "error", column.bar && "bar"];
  const node = element(["td", ...styles].filter(Boolean).join("."), isEstimate && "~", cellText(value, column));
  if (column.bar) node.style.backgroundSize = `${Math.floor((24 * value) / largest) * 4}% 21px`;
  return node;
}

// `all` and `shown` are what page_columns_write says of the table.
function sortableTable(items, { all, shown }) {
  const hasValues = ({ key, sparse }) => !sparse || items.some((item) => item[key]);
  const largest = Object.fromEntries(all.map(({ key }) => [key, Math.max(1, ...items.map((item) => +item[key] || 0))]));
  const rows = [...items];
  const titles = element("tr");
  const body = element("tbody");
  const more = element("button.more", `Show all ${count(rows.length)}`);
  const wider = element("button.more.wider", "Show all columns");
  let columns = shown.map((key) => all.find((column) => column.key === key)).filter(hasValues);
  more.hidden = rows.length <= FIRST_ROWS;

  function fill() {
    const row = (item) => element("tr", columns.map((column) => cell(item, column, largest[column.key])));
    body.replaceChildren(...(more.hidden ? rows : rows.slice(0, FIRST_ROWS)).map(row));
  }

  function head({ title, key, unit, meaning }) {
    const isNumber = unit in NUMBER_FORMATS;
    // In text a flag has words of its own, and its title goes with those.
    const node = element(isNumber ? "th.number" : "th", element("button", unit === "flag" ? key : title));
    node.title = `${key}: ${meaning.replace(/`|\[|\]\(.*?\)/g, "")}`;
    node.addEventListener("click", () => {
      const order = node.getAttribute("aria-sort");
      const descending = order ? order === "ascending" : isNumber;
      for (const other of titles.children) other.removeAttribute("aria-sort");
      node.setAttribute("aria-sort", descending ? "descending" : "ascending");
      rows.sort(compareBy(key, descending ? -1 : 1));
      fill();
    });
    return node;
  }

  more.addEventListener("click", () => {
    more.hidden = true;
    fill();
  });
  wider.addEventListener("click", () => {
    const added = all.filter((column) => !columns.includes(column));
    wider.hidden = true;
    columns = [...columns, ...added];
    titles.append(...added.map(head));
    fill();
  });
  titles.append(...columns.map(head));
  fill();
  return element("div.card.scroll", element("table", element("thead", titles), body), more, wider);
}

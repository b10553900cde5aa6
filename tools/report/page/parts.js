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
const blankIfZero = (value) => (value ? count(value) : "");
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
  return ({ [key]: a }, { [key]: b }) =>
    a === null || b === null ? (a === null) - (b === null) : direction * (a < b ? -1 : a > b ? 1 : 0);
}

const FIRST_ROWS = 12;

// A column is {title, key} with any of: format (for a number), style (classes), bar (to draw its share).
function sortableTable(items, allColumns) {
  const columns = allColumns.filter(({ key, optional }) => !optional || items.some((item) => item[key]));
  const largest = Object.fromEntries(columns.map(({ key }) => [key, Math.max(1, ...items.map((item) => +item[key] || 0))]));
  const rows = [...items];
  const body = element("tbody");
  const more = element("button.more", `Show all ${count(rows.length)}`);
  more.hidden = rows.length <= FIRST_ROWS;

  function cell(item, { key, format, style = "", bar, optional }) {
    const text = format ? format(item[key]) : optional ? item[key] : orUnknown(item[key]);
    const node = element("td" + (format ? ".number" : "") + (bar ? ".bar" : "") + style, text);
    if (bar) node.style.backgroundSize = `${Math.floor((24 * item[key]) / largest[key]) * 4}% 21px`;
    return node;
  }

  function fill() {
    const shown = more.hidden ? rows : rows.slice(0, FIRST_ROWS);
    body.replaceChildren(...shown.map((item) => element("tr", columns.map((column) => cell(item, column)))));
  }

  const heads = columns.map(({ title, key, format }) => {
    const head = element(format ? "th.number" : "th", element("button", title));
    head.addEventListener("click", () => {
      const order = head.getAttribute("aria-sort");
      const descending = order ? order === "ascending" : Boolean(format);
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      rows.sort(compareBy(key, descending ? -1 : 1));
      fill();
    });
    return head;
  });
  more.addEventListener("click", () => {
    more.hidden = true;
    fill();
  });
  fill();
  return element("div.card.scroll", element("table", element("thead", element("tr", heads)), body), more);
}

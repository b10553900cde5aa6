// The timeline and the memory plots. Each is drawn 1000 wide and 100 high, and stretched.

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function plot(label, shapes, style = "") {
  const frame = { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": label, class: style };
  return shape("svg", frame, ...shapes);
}

// The time that every chart shows: from the first call to the end of the run.
function timeScale(data) {
  const end = data.until_ns ?? data.duration_ns;
  const start = Math.min(end, ...data.timeline.items.map((strip) => strip.start_ns));
  const span = Math.max(1, end - start);
  return { start, span, x: (ns) => +((1000 * (ns - start)) / span).toFixed(2) };
}

function timeAxis(scale) {
  const [unit, name] = scale.span > 18000e9 ? [3600e9, "h"] : scale.span > 600e9 ? [60e9, "min"] : [1e9, "s"];
  const power = Math.floor(Math.log10(scale.span / unit / 6));
  const step = [1, 2, 5, 10].map((n) => n * 10 ** power).find((n) => scale.span / unit / n <= 8);
  const axis = element("div.axis");
  const first = Math.ceil(scale.start / unit / step);
  for (let i = 0; i < 9 && scale.x((first + i) * step * unit) < 940; i++) {
    const tick = element("span", `${((first + i) * step).toFixed(Math.max(0, -Math.floor(Math.log10(step))))} ${name}`);
    tick.style.left = scale.x((first + i) * step * unit) / 10 + "%";
    axis.append(tick);
  }
  return [element("span"), axis];
}

// Fills the area under heights from 0 to 100, one for each step of `series`.
function area(scale, series, heights, colour, opacity = 1) {
  const x = (i) => scale.x(series.start_ns + i * series.step_ns);
  const outline = heights.map((height, i) => `V${(100 - height).toFixed(1)}H${x(i + 1)}`).join("");
  return shape("path", { d: `M${x(0)} 100${outline}V100Z`, fill: `var(--${colour})`, opacity });
}

function band(scale, start, end, colour, label, opacity = 1, height = 100) {
  const width = Math.max(3, scale.x(end) - scale.x(start));
  const box = { x: Math.min(scale.x(start), 997), width, height, fill: `var(--${colour})`, opacity };
  return shape("rect", box, shape("title", {}, label));
}

const HOST_KINDS = { work: "queueing work", copy: "memory and copies", wait: "waiting for the device", other: "other calls" };

// Thousandths as a height. Anything at all stays visible.
const heightOf = (share) => (share ? Math.min(100, Math.max(4, share / 10)) : 0);

function stripRows(scale, strip, name) {
  let totals = strip.work.map(() => 0);
  const layers = Object.keys(HOST_KINDS).map((kind) => {
    totals = totals.map((total, i) => total + strip[kind][i]);
    return area(scale, strip, totals.map(heightOf), kind);
  });
  const gap = strip.dropped_end_ns > strip.dropped_start_ns;
  const dropped = () => (gap ? [band(scale, strip.dropped_start_ns, strip.dropped_end_ns, "faint", "dropped by the size cap: only sums are left", 0.15)] : []);
  const marks = strip.failures.map((step) => {
    const time = strip.start_ns + step * strip.step_ns;
    return band(scale, time, time, failureColour, `a call failed at ${duration(time)}`, 1, 35);
  });
  if (strip.crash_ns !== null) marks.push(band(scale, strip.crash_ns, strip.crash_ns, "error", "the crash"));
  const device = [area(scale, strip, strip.device.map(heightOf), "device"), ...dropped()];
  return [
    element("span", name, " host"),
    plot("Time in GPU calls", [...layers.reverse(), ...dropped(), ...marks]),
    strip.device.some(Boolean) && [element("span", name, " device"), plot("Time on the device", device)],
  ];
}

function legend(labels) {
  return element("div.legend", Object.entries(labels).map(([colour, label]) => {
    const swatch = element("i");
    swatch.style.background = `var(--${colour})`;
    return element("span", swatch, label);
  }));
}

function timelineChart(scale, unsorted) {
  const strips = [...unsorted].sort((a, b) => a.rank - b.rank || a.pid - b.pid);
  const labels = { ...HOST_KINDS };
  if (strips.some((strip) => strip.device.some(Boolean))) labels.device = "device busy";
  if (strips.some((strip) => strip.failures.length)) labels[failureColour] = data.failures_matter ? "failure" : "failure that it got past";
  if (strips.some((strip) => strip.crash_ns !== null)) labels.error = labels.error ? "failure or crash" : "crash";
  if (strips.some((strip) => strip.dropped_end_ns > strip.dropped_start_ns)) labels.faint = "only sums are left by the size cap";
  const rows = strips.map((strip) => stripRows(scale, strip, strips.length > 1 && processName(strip)));
  return element("div.card", legend(labels), element("div.chart", rows, timeAxis(scale)));
}

// From the bottom of the chart up, with their colours.
const HOLDERS = { weights: "work", optimizer: "copy", gradients: "wait", activations: "device", workspace: "faint", tensors: "error" };

function holderLegend(device) {
  const labels = device.holders.filter((each) => each.bytes && (each.holder in HOLDERS || each.holder === "cached")).map((each) => [HOLDERS[each.holder] ?? "other", `${each.holder} ${bytes(each.bytes)}`]);
  const moment = device.refusal?.final ? "When memory ran out" : `At the tensors' peak of ${bytes(device.tensor_peak_bytes)}`;
  return [element("p.faint", `${moment}:`), legend(Object.fromEntries(labels))];
}

function holderAreas(scale, device) {
  const series = device.tensor_timeline;
  let totals = series.weights.map(() => 0);
  return Object.entries(HOLDERS).map(([holder, colour]) => {
    totals = totals.map((total, i) => total + series[holder][i]);
    return area(scale, series, totals.map((held) => Math.min(100, (94 * held) / Math.max(1, device.peak_bytes))), colour);
  }).reverse();
}

function memoryChart(scale, device) {
  const holders = device.tensor_timeline ? holderAreas(scale, device) : [];
  const heights = device.timeline.bytes.map((held) => (94 * held) / Math.max(1, device.peak_bytes));
  const failures = device.failures.map(({ start_ns: time, bytes: size }) =>
    band(scale, time, time, failureColour, `a request for ${bytes(size)} failed`));
  return element("div.chart",
    element("div.scale.faint", element("span", bytes(device.peak_bytes)), element("span", "0")),
    plot("Memory held", [area(scale, device.timeline, heights, holders.length ? "other" : "copy", 0.7), ...holders, ...failures], "tall"),
    timeAxis(scale));
}

// A few long steps, such as the first, are cut off so that they do not flatten the rest.
function stepChart({ headline, bars }, mark) {
  const first = bars[0].step;
  const total = bars.reduce((sum, bar) => sum + bar.count, 0);
  const sorted = bars.map((bar) => bar.duration_ns).sort((a, b) => a - b);
  const top = Math.max(1, Math.min(sorted.at(-1), 2 * sorted[Math.floor(0.9 * (sorted.length - 1))]));
  const shapes = bars.map(({ step, count: steps, duration_ns: length, busy_ns: busy, is_estimate: isEstimate }) => {
    const box = (ns, colour) => {
      const height = Math.min(100, (100 * ns) / top);
      return shape("rect", { x: (1000 * (step - first)) / total, width: (1000 * steps) / total - (bars.length < 200), y: 100 - height, height, fill: `var(--${colour})` });
    };
    const name = steps > 1 ? `steps ${step}-${step + steps - 1}, each` : `step ${step}:`;
    const label = `${name} ${isEstimate ? "~" : ""}${duration(length)}` + (busy ? `, device ${isEstimate ? "~" : mark}${duration(busy)}` : "");
    return shape("g", { opacity: isEstimate ? 0.6 : 1 }, shape("title", {}, label), box(length, "other"), box(busy, "device"));
  });
  return element("div.card",
    element("h3", headline),
    element("p", legend({ device: "device work", other: "the rest of the step" })),
    element("div.chart",
      element("div.scale.faint", element("span", duration(top)), element("span", "0")),
      plot("The time of each step", shapes, "tall"),
      element("span"),
      element("div.ends.faint", element("span", `step ${count(first)}`), element("span", `step ${count(first + total - 1)}`))));
}

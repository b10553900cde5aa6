// The sections of the page, from the data that tools/report/data.c writes.

const data = JSON.parse(document.getElementById("data").textContent);
const scale = timeScale(data);
const failureColour = data.failures_matter ? "error" : "ink";

function figure(label, value, style = "") {
  return element("div.card", element("b" + style, value), element("span.faint", label));
}

function header() {
  const [fullest] = [...data.memory.items].sort(compareBy("peak_bytes", -1));
  const started = new Date(data.start_realtime_ms).toISOString().slice(0, 19).replace("T", " ");
  const clocks = `Times on these ${data.clocks} machines agree only as well as their wall clocks do.`;
  const part = data.since_ns !== null && `This report covers the run from ${duration(data.since_ns)} to ${duration(data.until_ns)}.`;
  const warnings = [part, data.straggler, ...data.caveats.items, data.clocks > 1 && clocks].filter(Boolean);
  return element("header",
    element("div.faint", `gputrace report · ${started} UTC`, data.job && ` · ${data.job}`),
    element("h1", data.command),
    element(data.ended_badly ? "div.error" : "div.faint", `It ${data.ending}.`),
    element("div.figures",
      figure("run time", duration(data.duration_ns)),
      data.steps && figure("step time", duration(data.steps.typical_ns)),
      figure("GPU calls", count(data.calls)),
      data.failures_matter && data.errors > 0 && figure("failed calls", count(data.errors), ".error"),
      figure("host time in calls", duration(data.host_ns)),
      figure("kernel launches", count(data.launches)),
      fullest && fullest.peak_bytes !== null && figure("peak GPU memory", (fullest.partial ? "≥ " : "") + bytes(fullest.peak_bytes))),
    warnings.length > 0 && element("div.card", warnings.map((text) => element("div.warning", text))));
}

const evidenceKind = (line) => (/^#\d+ /.test(line) ? "li.mono.frame" : /^Call [\d,]+ at /.test(line) ? "li.mono" : "li");

function finding({ severity, title, evidence, fix, commands, id, rank, processes, site, layer }) {
  const step = (line) => element(commands.includes(line.trim()) ? "pre" : "p", line.trim());
  const where = rank === null ? "" : ` · rank ${rank}` + (processes > 1 ? ` and ${count(processes - 1)} more` : "");
  return element("div.card",
    element("h3", element(`span.badge.${severity}`, severity), title),
    site && element("p.mono", `At ${site.file}`, site.line && `:${site.line}`, layer && `, in ${layer}`),
    element("ul", evidence.map((line) => element(evidenceKind(line), line))),
    element("h4", `How to fix it · ${id}${where}`),
    fix.split("\n").filter(Boolean).map(step));
}

function findings() {
  const none = !data.findings.items.length && !data.findings.omitted;
  const verdict = (none || data.all_clear) && element(none ? "div.card.good" : "div.card", none && "Nothing wrong was found.", data.all_clear);
  return [verdict, data.findings.items.map(finding), omitted(data.findings, "diagnose")];
}

function stack(title, lines, total = lines.length) {
  const list = (part, start) => Object.assign(element("ol.mono", part.map((line) => element("li", line))), { start });
  const cut = total > lines.length && element("p.faint", `gputrace crash --full has all ${count(total)} frames.`);
  return lines.length > 0 && [
    element("h4", title),
    list(lines.slice(0, 10), 1),
    lines.length > 10 && element("details", element("summary", "Outer frames"), list(lines.slice(10), 11), cut),
  ];
}

function crash(item) {
  const argument = ({ name, value, suspicion }) => element(suspicion ? "tr.error" : "tr",
    element("td.mono", name), element("td.mono", value, suspicion && element("b", ` ← ${suspicion}`)));
  return element("div.card",
    element("h3.error", item.headline),
    item.cause && element("p", item.cause),
    item.arguments.length > 0 && [element("h4", `Arguments of ${item.function}`), element("table.arguments", item.arguments.map(argument))],
    stack(item.python_is_of_main_thread ? "Python stack of the main thread" : "Python stack", item.python),
    stack("Backtrace", item.frames, item.frame_count),
    item.last_calls.length > 0 && element("details", element("summary", "The calls before it"), item.last_calls.map((line) => element("pre", line))));
}

function memory(device) {
  if (device.peak_bytes === null) return element("p.faint", "The recording does not tell what was allocated.");
  const whose = data.timeline.items.length > 1 ? ` · ${processName(device)}` : "";
  return element("div.card",
    element("h3", `Device ${orUnknown(device.device)}: ${orUnknown(device.name)}${whose}`),
    element("p.faint",
      `Peak ${device.partial ? "at least " : ""}${bytes(device.peak_bytes)} of ${bytes(device.total_bytes)}. `,
      `Allocations: ${count(device.allocations)}. Held at the end: ${bytes(device.live_bytes)}. `,
      device.failed > 0 && element(data.failures_matter ? "span.error" : "span", `Failed requests: ${count(device.failed)}.`)),
    device.tensor_timeline && device.holders && holderLegend(device),
    device.timeline && memoryChart(scale, device));
}

function table(name, command, items = data[name].items) {
  return (items.length > 0 || data[name].omitted > 0) && [sortableTable(items, data[name].columns), omitted(data[name], command)];
}

const has = (list) => list.items.length + list.omitted > 0;
const sections = Object.entries({
  Findings: findings(),
  Crash: has(data.crashes) && [data.crashes.items.map(crash), omitted(data.crashes, "crash --full")],
  Time: data.steps && table("time", "time"),
  Steps: data.steps && stepChart(data.steps, data.estimate_mark),
  Timeline: has(data.timeline) && [timelineChart(scale, data.timeline.items), omitted(data.timeline, "export")],
  Lines: data.lines.items.some((line) => line.label) && [data.flames.length > 0 && flameGraph(data.flames, data.estimate_mark), table("lines", "lines --top 0")],
  Layers: has(data.layers) && [data.layer_flames.length > 0 && flameGraph(data.layer_flames, data.estimate_mark, "layer", "layer"), table("layers", "layers --top 0")],
  Memory: has(data.memory) && [data.memory.items.map(memory), omitted(data.memory, "memory")],
  Ranks: data.ranks.items.length > 1 && table("ranks", "summary --top 0"),
  Operations: table("ops", "ops --top 0"),
  Kernels: table("kernels", "kernels --top 0"),
  Functions: table("functions", "summary --top 0"),
  Libraries: table("libraries", "libs", data.libraries.items.filter((library) => !library.superseded)),
}).filter(([, content]) => content);

document.title = visible(`${data.command} · gputrace`);
document.body.append(
  header(),
  element("nav", sections.map(([title]) => Object.assign(element("a", title), { href: "#" + title.toLowerCase() }))),
  ...sections.map(([title, content]) => Object.assign(element("section", element("h2", title), content), { id: title.toLowerCase() })),
  element("footer", `Written by gputrace ${data.version}. A function's host time includes the calls nested in it.`));

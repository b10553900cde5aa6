// The flame graph of device time, outermost frames on top.

// `frames` is what tools/report/flames.c writes. A hidden frame leaves its time to its caller.
function flameTree(frames, showsLibraries) {
  const root = { label: "all", name: "", ns: 0, backward: 0, children: new Map() };
  const nodes = [root];
  for (const [caller, label, name, installed, ns, backward] of frames) {
    const parent = nodes[caller];
    if (!caller) Object.assign(root, { ns: root.ns + ns, backward: root.backward + backward });
    if (installed && !showsLibraries) {
      nodes.push(parent);
      continue;
    }
    const key = `${label} ${name}`;
    if (!parent.children.has(key)) parent.children.set(key, { label, name, installed, ns: 0, backward: 0, children: new Map() });
    const node = parent.children.get(key);
    nodes.push(Object.assign(node, { ns: node.ns + ns, backward: node.backward + backward }));
  }
  return root;
}

// Nearly all the time lies in one line of the user's that calls no other, such as trainer.train().
function isOneLine(root, node = root) {
  const heavy = [...node.children.values()].find((child) => child.ns > 0.95 * root.ns);
  return heavy ? isOneLine(root, heavy) : node !== root && !node.children.size;
}

function flameGraph(frames, mark, whole = "stack", part = "frame") {
  const graph = element("div.flames");
  const toggle = element("button.more");
  const onlyLibraries = frames.every(([, , , installed]) => installed);
  toggle.hidden = onlyLibraries || !frames.some(([, , , installed]) => installed);
  const own = flameTree(frames, false);
  // A line that only calls its framework has nothing more to show.
  const packages = new Set(frames.filter(([, , , installed, ns]) => installed && ns > own.ns / 2).map(([, label]) => label.split("/")[0]));
  let showsLibraries = onlyLibraries || (packages.size > 1 && isOneLine(own));

  function draw(top, root) {
    function branch(node, outer) {
      const bar = element(node.installed ? "button.library" : "button", node.label, node.name && ` ${node.name}`, element("span", ` ${mark}${duration(node.ns)}`));
      const share = ((100 * node.ns) / root.ns).toFixed(1);
      bar.title = `${bar.textContent}, ${share}%` + (node.backward ? `, of which ${mark}${duration(node.backward)} backward` : "");
      bar.addEventListener("click", () => draw(node === top ? root : node, root));
      const wide = [...node.children.values()].filter((child) => child.ns > top.ns / 500).sort((a, b) => b.ns - a.ns);
      const box = element("div", bar, element("div.callees", wide.map((child) => branch(child, node.ns))));
      box.style.width = (100 * node.ns) / outer + "%";
      return box;
    }
    graph.replaceChildren(branch(top, top.ns));
  }

  function show() {
    const root = flameTree(frames, showsLibraries);
    toggle.textContent = showsLibraries ? "Show only your code" : "Show the frames of libraries";
    draw(root, root);
  }

  toggle.addEventListener("click", () => {
    showsLibraries = !showsLibraries;
    show();
  });
  show();
  return element("div.card", element("div.legend.faint", `Device time by ${whole}. Click a ${part} to enlarge it, and the top one to go back.`), graph, toggle);
}

// The graph: a column of partitions, with edges that skip rows in lanes to its left. Only the rows in view
// are in the document, so a large model costs no more to scroll than a small one.

const ROW = 44, BOX = 28, NODE = 210, LANE = 10, MAX_LANES = 14, MARGIN = 8; // pixels, but for the last two
const meters = [[p => p.seconds, time], [p => p.weight_bytes, bytes], [p => p.output_bytes, bytes], [p => p.scratch, bytes]]
  .map(([of, format]) => ({of, format, top: most(partitions, of)}));
let rows = [], edges = [], gutter = 0, picked = null;

// shown returns the partition that stands for p: itself, or its twin in the first block of a shut fold.
function shown(p) {
  const fold = p.fold;
  return fold && !fold.open ? fold.members[(p.position - fold.start) % fold.length] : p;
}

function layOut() {
  rows = [];
  for (const p of sequence) {
    if (p.fold?.start === p.position) p.fold.row = rows.push({fold: p.fold}) - 1;
    if (shown(p) === p) p.row = rows.push({p}) - 1;
  }
  edges = [];
  const trunks = new Map(); // A partition's edges share one lane, down to its last reader.
  let previous = null;
  for (const {p: to} of rows.filter(row => row.p)) {
    for (const from of new Set(to.after.map(shown))) {
      const edge = {from, to};
      if (from !== previous) {
        edge.trunk = trunks.get(from) ?? {top: from.row};
        edge.trunk.bottom = to.row;
        trunks.set(from, edge.trunk);
      }
      edges.push(edge);
    }
    previous = to;
  }
  const taken = new Uint16Array(rows.length); // a bit for each lane
  let lanes = 0;
  for (const trunk of [...trunks.values()].sort((a, b) => a.bottom - a.top - (b.bottom - b.top))) {
    const span = taken.subarray(trunk.top, trunk.bottom), busy = span.reduce((all, bits) => all | bits, 0);
    for (trunk.lane = 0; trunk.lane < MAX_LANES - 1 && busy >> trunk.lane & 1;) trunk.lane++;
    for (let i = 0; i < span.length; i++) span[i] |= 1 << trunk.lane;
    lanes = Math.max(lanes, trunk.lane + 1);
  }
  gutter = 34 + lanes * LANE;
  $("scroller").style = `--row: ${ROW}px; --box: ${BOX}px; --node: ${NODE}px; --gutter: ${gutter}px`;
  $("sheet").style.height = `${rows.length * ROW}px`;
  $("folds").textContent = folds.some(fold => fold.open) ? "Fold all" : "Unfold all";
  draw();
}

function draw() {
  const {scrollTop, clientHeight} = $("scroller");
  const first = Math.max(0, Math.floor(scrollTop / ROW) - MARGIN);
  const last = Math.min(rows.length, Math.ceil((scrollTop + clientHeight) / ROW) + MARGIN);
  const inView = rows.slice(first, last);
  const frames = [...new Set(inView.map(row => row.fold ?? row.p.fold))].filter(Boolean).map(frame);
  const seams = inView.filter(({p}) => p?.fold && p.position > p.fold.start && (p.position - p.fold.start) % p.fold.length === 0)
    .map(({p}) => el("div.seam", {style: `top: ${p.row * ROW}px`}));
  $("sheet").replaceChildren(...frames, ...seams, ...inView.map(row => row.p ? partitionRow(row.p) : foldRow(row.fold)),
    drawEdges(edges.filter(e => e.from.row < last && e.to.row >= first)));
}

function frame(fold) {
  const height = (1 + (fold.open ? fold.members.length : fold.length)) * ROW;
  return el(fold.open ? "div.frame" : "div.frame.shut", {style: `top: ${fold.row * ROW + 6}px; height: ${height - 8}px`});
}

function foldRow(fold) {
  const toggle = () => { fold.open = !fold.open; layOut(); };
  return el("div.row.fold-head", {style: `top: ${fold.row * ROW + 4}px`, onclick: toggle},
    el("b", {}, `× ${fold.count}`),
    el("div", {}, el("b", {}, fold.name), " ",
      el("span.faint", {}, `· ${count(fold.length, "partition")} each`, fold.weights && ` · ${bytes(fold.weights)} of weights in all`)),
    el("button", {}, fold.open ? "Fold" : "Unfold"));
}

function partitionRow(p) {
  const mark = p === picked ? ".picked" : p.key === picked?.key ? ".twin" : "";
  const first = twins.get(p.key).find(twin => shown(twin) === twin) === p;
  const cells = meters.map(({of, format, top}, i) => {
    if (i === 0 && !first) return el("div.meter.faint", {title: "It shares an earlier partition's kernel"}, "shared");
    return el("div.meter", {}, of(p) && [format(of(p)), el("i", {style: `width: ${100 * of(p) / top}%`})]);
  });
  const port = (arrow, field) => {
    const names = (p.fold?.ports ?? [p]).filter(other => shown(other) === p).flatMap(other => other[field] ?? []);
    return names.length && el("span.port", {}, `${arrow} ${[...new Set(names)].join(", ")}`);
  };
  const why = misses.get(p.key)?.causes.map(cause => cause.text).join("; ");
  return el(`div.row${mark}`, {style: `top: ${p.row * ROW}px`, onclick: () => pick(p === picked ? null : p)},
    el("span"),
    el(p.cached ? "div.node" : "div.node.miss", {style: p.color, title: p.name}, el("span", {}, p.name),
      el("small", {}, [backends.length > 1 && p.backend, !p.cached && "miss"].filter(Boolean).join(" · "))),
    el("div.source", {}, place(p),
      el("div", {}, el("code.faint", {}, p.outputs.join(" ")), why && el("span.why", {}, why),
        port("←", "reads"), port("→", "writes"))),
    cells);
}

// place dims what p's path shares with the row above, and that part gives way when room is short.
function place(p) {
  const path = parts(shorten(p.place)), above = rows[p.row - 1];
  const same = Math.min(path.length - 1, commonPath([path, parts(above?.fold?.name.split(" … ")[0] ?? shorten(above?.p.place ?? ""))]).length);
  return el("div.place", {title: p.place}, el("span.faint", {}, el("bdi", {}, path.slice(0, same).join(""))), el("span", {}, path.slice(same).join("")));
}

// drawEdges builds markup from numbers alone.
function drawEdges(list) {
  const paths = {plain: ["", ""], picked: ["", ""]};
  for (const {from, to, trunk} of list) {
    const path = paths[from === picked || to === picked ? "picked" : "plain"];
    const start = (from.row + 0.5) * ROW, end = (to.row + 0.5) * ROW;
    if (trunk) {
      const x = gutter - 14 - trunk.lane * LANE;
      path[0] += `M${gutter} ${start + 5}H${x + 6}q-6 0 -6 6V${end - 11}q0 6 6 6H${gutter - 4}`;
      path[1] += `M${gutter} ${end - 5}l-6 -3.5v7z`;
    } else {
      path[0] += `M${gutter + NODE / 2} ${start + BOX / 2}V${end - BOX / 2 - 4}`;
      path[1] += `M${gutter + NODE / 2} ${end - BOX / 2}l-3.5 -6h7z`;
    }
  }
  const markup = Object.entries(paths).map(([name, [lines, tips]]) => `<path class="${name}" d="${lines}"/><path class="tip ${name}" d="${tips}"/>`);
  return el("div", {innerHTML: `<svg>${markup.join("")}</svg>`}).firstChild;
}

// drawStrip gives each partition a tick in its backend's colour. A miss is taller, and never too thin to see.
function drawStrip() {
  const strip = $("strip"), ratio = devicePixelRatio, pen = strip.getContext("2d");
  const width = strip.width = strip.clientWidth * ratio, height = strip.height = strip.clientHeight * ratio;
  const color = name => (strip.style.color = `var(--${name})`, getComputedStyle(strip).color);
  const step = width / sequence.length, gap = step > 4 * ratio ? ratio : 0;
  const tick = (p, top, bottom, least) => {
    const left = Math.round(p.position * step);
    pen.fillRect(left, top * height, Math.max(Math.round((p.position + 1) * step) - left - gap, least * ratio), (bottom - top) * height);
  };
  backends.forEach((backend, i) => {
    pen.fillStyle = color(`backend${i % 4}`);
    for (const p of sequence) if (p.backend === backend) tick(p, 0.6, 1, 1);
  });
  pen.fillStyle = color("miss");
  for (const p of sequence) if (!p.cached) tick(p, 0, 0.55, 3);
  pen.fillStyle = color("ink");
  if (picked) tick(picked, 0.6, 1, 3);
}

// pick selects a partition, or none, and brings it into view.
function pick(p) {
  picked = p;
  if (p && shown(p) !== p) {
    p.fold.open = true;
    layOut();
  }
  const view = $("scroller"), top = p?.row * ROW;
  if (p && (top < view.scrollTop || top + 2 * ROW > view.scrollTop + view.clientHeight)) view.scrollTop = top - view.clientHeight / 2;
  draw();
  drawStrip();
  showDetails(p);
}

// The totals, the side panel and the controls.

const LISTED = 50; // items of one list in the panel
const kernels = [...twins.values()].map(list => list[0]);

function link(p, text) {
  return el("a", {href: `#${p.number}`, onclick: event => { event.preventDefault(); pick(p); }}, text ?? (shorten(p.place) || p.name));
}

function section(title, items, render, tag = "div") {
  if (!items?.length) return null;
  return [el("h3", {}, title), el(tag, {}, items.slice(0, LISTED).map(render)),
    items.length > LISTED && el("p.faint", {}, `and ${items.length - LISTED} more`)];
}

const line = (...parts) => el("p", {}, parts);
const cells = parts => el("tr", {}, parts.map(part => el("td", {}, part)));
const causeLine = cause => el("p.why", {}, cause.text);

function showTotals() {
  const total = (value, text, tag = "span") => el(tag, {}, el("b", {}, value.toLocaleString("en")), ` ${text}`);
  const seconds = sum(kernels, p => p.seconds);
  $("totals").append(el("span", {style: "display: contents"},
    backends.map(name => {
      const own = partitions.filter(p => p.backend === name);
      return el("span", {}, el("i.swatch", {style: own[0].color}), total(own.length, `${own.length === 1 ? "partition" : "partitions"} on ${name}`));
    }),
    total(report.unique, "unique"), total(report.cached, "cached"),
    misses.size && el("span", {}, el("i.swatch", {style: "--color: var(--miss)"}), total(misses.size, "to compile", "span.why")),
    seconds && total(time(seconds), "of recorded compiles"),
    total(bytes(sum(partitions, p => p.weight_bytes)), "of weights"),
    total(bytes(sum(partitions, p => p.output_bytes)), "of activations written in a run"),
    report.cached && total(bytes(most(partitions, p => p.scratch)), "of scratch at most")));
}

function overview() {
  const changed = report.explain.misses.filter(miss => miss.causes.length);
  return [
    el("h2", {}, misses.size ? `A build would compile ${count(misses.size, "partition")}` : "A build would compile nothing"),
    report.explain.common.map(causeLine),
    section("What changed since the last build", changed, miss => [line(link(twins.get(miss.key)[0]), miss.count > 1 && ` and ${miss.count - 1} more`), miss.causes.map(causeLine)]),
    section("Kernels, slowest compile first", kernels.toSorted((a, b) => b.seconds - a.seconds), p => cells([
      [link(p, p.name), " ", el("code.faint", {}, p.outputs[0].replace(/^\w+/, ""))], el("span.faint", {}, `×${twins.get(p.key).length}`),
      p.cached ? p.seconds ? time(p.seconds) : "cached" : el("span.why", {}, "miss")]), "table"),
    section("Targets", backends, name => line(`${name} `, el("code.faint", {}, report.targets[name]))),
    section("Memory is counted at", report.sizes, size => line(el("code", {}, `${size.name} = ${size.at}`))),
    el("h3", {}, "Keys"), el("p.faint", {}, "↑ ↓ move, n next miss, / find, Esc back here"),
  ];
}

function details(p) {
  const same = twins.get(p.key), miss = misses.get(p.key);
  const types = [["in", p.inputs], ["weight", p.weights], ["out", p.outputs]].flatMap(([role, list]) => list.map(type => [type, role]));
  const costs = [["Compile", p.seconds ? time(p.seconds) : "not recorded"], ["Weights", bytes(p.weight_bytes)], ["Activations", bytes(p.output_bytes)],
    ["Scratch", p.cached ? `${bytes(p.scratch_bytes)}, and ${bytes(p.thread_scratch_bytes)} a thread` : "not known yet"]];
  return [
    el("button", {onclick: () => pick(null), title: "Esc"}, "Close"), el("h2", {}, p.name),
    el("p.faint", {}, el("i.swatch", {style: p.color}), `${p.backend} · partition ${p.number} · ${p.cached ? "cached" : "not cached"} · `,
      el("code", {title: p.key}, p.key.slice(0, 12))),
    section("Why it is not cached", miss && [...report.explain.common, ...miss.causes], causeLine),
    section("Refused by", p.refusals, r => line(el("b", {}, r.backend), ` (${r.op}): ${r.reason}`)),
    section("Cost", costs, cells, "table"),
    section("Types", types, ([type, role]) => cells([el("code", {}, type), el("span.faint", {}, role)]), "table"),
    section("Source nodes", p.sources, s => line(el("b", {}, s.op), ` ${s.module ?? ""} `, el("span.faint", {}, s.name))),
    el("h3", {}, "IR"), el("pre", {}, report.kernels[p.key].ir),
    section("Reads", [...p.reads ?? [], ...p.after.map(from => link(from))], item => line(item)),
    section("Read by", [...p.writes ?? [], ...p.before.map(to => link(to))], item => line(item)),
    section("The same kernel runs", same.filter(twin => twin !== p), twin => line(link(twin))),
  ];
}

function showDetails(p) {
  $("details").replaceChildren(...el("div", {}, ...p ? details(p) : overview()).childNodes);
  $("details").scrollTop = 0;
}

// pickNext picks the next partition that passes a test, going round, and reports whether there is one.
function pickNext(test) {
  const found = sequence.slice(picked ? picked.position + 1 : 0).find(test) ?? sequence.find(test);
  if (found) pick(found);
  return Boolean(found);
}

function step(by) {
  const list = rows.filter(row => row.p).map(row => row.p);
  pick(list[picked ? list.indexOf(shown(picked)) + by : 0] ?? picked);
}

const nextMiss = () => pickNext(p => !p.cached && shown(p) === p);
const shortcuts = {ArrowDown: () => step(1), ArrowUp: () => step(-1), n: nextMiss, Escape: () => pick(null), "/": () => $("find").focus()};
const dark = matchMedia("(prefers-color-scheme: dark)");

onkeydown = event => {
  if (event.target === $("find") || event.ctrlKey || event.metaKey || event.altKey || !shortcuts[event.key]) return;
  event.preventDefault();
  shortcuts[event.key]();
};
$("find").onkeydown = ({key, target}) => {
  const text = target.value.toLowerCase();
  const has = p => [p.name, p.key, ...p.sources.flatMap(Object.values)].some(field => field.toLowerCase().includes(text));
  target.classList.toggle("none", key === "Enter" && !pickNext(has));
};
Object.assign($("miss"), {onclick: nextMiss, disabled: !misses.size});
Object.assign($("folds"), {disabled: !folds.length, onclick() {
  const open = !folds.some(fold => fold.open);
  for (const fold of folds) fold.open = open;
  layOut();
}});
$("theme").onclick = () => {
  const {style} = document.documentElement;
  style.colorScheme = style.colorScheme ? "" : dark.matches ? "light" : "dark";
  drawStrip();
};
$("strip").onclick = ({offsetX, target}) => pick(sequence[Math.floor(offsetX / target.clientWidth * sequence.length)]);
$("scroller").onscroll = draw;
onresize = dark.onchange = () => { draw(); drawStrip(); };
onhashchange = () => pick(partitions[location.hash.slice(1)]);

showTotals();
layOut();
onhashchange();

// The report, what follows from it, and how its values are worded. Text reaches the page only through el().

const $ = id => document.getElementById(id);
const report = JSON.parse($("report").textContent);
const {order, folds} = JSON.parse($("outline").textContent);
const partitions = report.partitions;
const backends = Object.keys(report.targets);
const misses = new Map(report.explain.misses.map(m => [m.key, m]));
const twins = new Map(Object.keys(report.kernels).map(key => [key, []])); // the partitions of each kernel

partitions.forEach((p, number) => {
  Object.assign(p, {number, after: (p.after ?? []).map(n => partitions[n]), before: [], name: p.ops.join(" ")});
  p.seconds = report.kernels[p.key].compile_seconds ?? 0;
  p.scratch = p.scratch_bytes + p.thread_scratch_bytes;
  p.color = `--color: var(--backend${backends.indexOf(p.backend) % 4})`;
  for (const from of p.after) from.before.push(p);
});
const sequence = order.map((number, position) => Object.assign(partitions[number], {position}));
for (const p of sequence) twins.get(p.key).push(p);
for (const fold of folds) {
  fold.members = sequence.slice(fold.start, fold.start + fold.length * fold.count);
  fold.weights = sum(fold.members, p => p.weight_bytes);
  fold.ports = fold.members.filter(p => p.reads || p.writes);
  for (const p of fold.members) p.fold = fold;
}

// el makes an element. Strings among its children become text nodes, and absent children are left out.
function el(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), {className: classes.join(" ")}, properties);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function sum(list, of) { return list.reduce((total, item) => total + of(item), 0); }
function most(list, of) { return list.reduce((top, item) => Math.max(top, of(item)), 0); }
function count(n, noun) { return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`; }
function time(seconds) { return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(2)} s`; }

function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; n >= 1000 && unit < units.length - 1; unit++) n /= 1024;
  return `${Number(n.toFixed(n < 100 ? 1 : 0))} ${units[unit]}`;
}

// A path of modules or nodes is a list of parts, each with the separator before it.
const parts = place => place.split(/(?=[./])/);
const trim = text => text.replace(/^[./]/, "");

// commonPath returns the leading parts that some paths share.
function commonPath(paths) {
  return paths.reduce((a, b) => {
    const end = a.findIndex((part, i) => part !== b[i]);
    return end < 0 ? a : a.slice(0, end);
  }, paths[0] ?? []);
}

function commonPlace(list) { return commonPath(list.filter(p => p.place).map(p => parts(p.place))); }

// What all places start with, such as the exporter's wrapper module, is left out.
const root = commonPlace(partitions).join("");
function shorten(place) { return trim(place.slice(root.length)) || place; }

// A fold is named for the part in which its first and last blocks differ: "encoder.layer.0 … 11".
for (const fold of folds) {
  const first = commonPlace(fold.members.slice(0, fold.length)), last = commonPlace(fold.members.slice(-fold.length));
  const depth = commonPath([first, last]).length;
  fold.name = shorten(first.slice(0, depth + 1).join("")) + (first[depth] && last[depth] ? ` … ${trim(last[depth])}` : "");
}

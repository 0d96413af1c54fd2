// Filling the page from the JSON report that it holds.

const byId = (id) => document.getElementById(id);
const MOST_LINKS = 24;

// Characters that are invisible, or that reorder the text around them, are spelled out.
const UNPRINTABLE = /[\u0000-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;
const spelled = (character) => {
  const code = character.charCodeAt(0), digits = code < 256 ? 2 : 4;
  return `\\${code < 256 ? "x" : "u"}${code.toString(16).padStart(digits, "0")}`;
};
// They are all escapes in the JSON. Changing those is several times faster than a reviver.
const report = JSON.parse(byId("report").textContent.replace(/\\(?:u....|.)/g, (escape) =>
  JSON.stringify(JSON.parse(`"${escape}"`).replace(UNPRINTABLE, spelled)).slice(1, -1)));

const number = (n) => n.toLocaleString("en-US");
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const rounded = (x) => String(Number(x.toPrecision(3)));
const time = (us) =>
  us < 1e3 ? `${rounded(us)} \u00b5s` : us < 1e6 ? `${rounded(us / 1e3)} ms` : `${rounded(us / 1e6)} s`;
const size = (bytes) => (bytes < 1e6 ? `${rounded(bytes / 1e3)} kB` : `${rounded(bytes / 1e6)} MB`);
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const span = (className, ...children) => element("span", { className }, ...children);

const STATES = {
  device: capitalised(report.device),
  refused: "CPU, refused",
  stranded: "CPU, stranded",
  hazard: "Fails or miscomputes",
};
const STRANDED = "The target takes it, but the runtime leaves it on the CPU because of other ops.";
const COST_KIND = report.after.cost_is_measured ? "calibrated" : "estimate";

const subgraphsOf = (stage) => [report[stage], ...report[stage].other_subgraphs];
const IS_SEVERAL = subgraphsOf("before").length > 1 || subgraphsOf("after").length > 1;
const titleOf = ({ name, role, signatures, model }) =>
  (signatures.length ? `signature '${signatures[0]}'` : role === "main" ? "main subgraph" : `${role} '${name}'`)
  + (model ? ` of ${model}` : "");

// The ops of all subgraphs, one after another. `position` is an op's place in its own.
function opsOf(stage) {
  const ops = [];
  for (const { subgraph, graph, refused, hazards } of subgraphsOf(stage)) {
    const start = ops.length, where = titleOf(subgraph);
    graph.forEach((op, position) => ops.push({
      ...op, stage, where, position, index: start + position, readers: [], reason: "", tried: [],
      sources: op.sources.map((source) => start + source),
      state: op.partition === null ? "stranded" : "device",
    }));
    for (const [state, findings] of [["refused", refused], ["hazard", hazards]]) {
      for (const { index, reason, tried } of findings) Object.assign(ops[start + index], { state, reason, tried });
    }
  }
  for (const op of ops) {
    op.sources = op.sources.filter((source) => source < op.index);
    for (const source of op.sources) ops[source].readers.push(op.index);
    const words = [op.op, op.name, ...op.inputs, ...op.outputs, op.reason, STATES[op.state], IS_SEVERAL ? op.where : ""];
    op.words = words.join("\n").toLowerCase();
  }
  return ops;
}
const ops = { before: opsOf("before"), after: opsOf("after") };

function deviceNotices() {
  const found = report.device_verification;
  if (!found) return [];
  const verdict = { same: "Verified", different: "Wrong", unverified: "Not verified" }[found.status];
  const culprit = found.culprit ? `; the first such op is ${found.culprit.op} '${found.culprit.name}'` : "";
  return [`${verdict} on ${found.adapter}, in ${found.precision}: ${found.detail}${culprit}`];
}

function showFigures() {
  const { before, after, verification, tuning } = report;
  const card = (title, value, note, tone = "") => element("div", { className: "card" },
    span("muted", title), element("b", { className: tone }, value), span("muted", note));
  // `gain` is above 0 if the change is for the better.
  const change = (title, text, old, now, gain) => card(title, text(now),
    text(old) === text(now) ? "unchanged" : `was ${text(old)}`,
    text(old) === text(now) || !gain ? "" : gain > 0 ? "better" : "worse");
  const lower = (title, text, old, now) => change(title, text, old, now, old - now);
  const left = ({ total }) => total.ops - total.on_device, isSame = verification?.status === "same";
  byId("figures").append(...[
    change(`Ops on the ${report.device}`, ({ total }) => `${number(total.on_device)} / ${number(total.ops)}`,
      before, after, left(before) - left(after)),
    change("Partitions", number, before.total.partitions, after.total.partitions, 0),
    (before.total.hazards > 0 || after.total.hazards > 0)
      && lower("Fail or miscompute", number, before.total.hazards, after.total.hazards),
    !report.models && lower(`Time (${COST_KIND})`, time, before.cost_us, after.cost_us),
    tuning?.input_us && lower("Time (measured)", time, tuning.input_us, tuning.result_us),
    after.memory && lower(capitalised(after.memory.name), size, before.memory.bytes_to_start, after.memory.bytes_to_start),
    after.memory ? after.memory.flash_bytes && change("Flash", size, before.memory.flash_bytes, after.memory.flash_bytes, 0)
      : after.bytes && change("Size", size, before.bytes, after.bytes, 0),
    isSame ? card("Verified on LiteRT", "Same", `largest error ${Number(verification.error.toPrecision(2))}`, "better")
      : card("Outputs", "Not verified", verification ? "the reason is below" : "--no-verify was given", "worse"),
  ].filter(Boolean));
  const notices = [verification && !isSame && `Not verified: ${verification.detail}`,
    ...deviceNotices(), tuning?.input_us === null && `Not tuned: ${tuning.detail}`, ...report.diagnostics];
  byId("notices").append(...notices.filter(Boolean).map((text) => element("p", {}, text)));
  const file = report.model.split("/").pop();
  document.title = `${file} on ${report.target}`;
  byId("title").append(element("bdi", { title: `${report.model} \u2192 ${report.output}` }, file),
    span("muted", ` on ${report.target}`));
  byId("headline").append(after.whole ? `Every op runs on the ${report.device}.` : [
    left(after) && `${count(left(after), "op")} of ${number(after.total.ops)} will run on the CPU.`,
    after.total.hazards && `${count(after.total.hazards, "op")} will fail or miscompute on the ${report.device}.`,
  ].filter(Boolean).join(" "));
}

function links(listed, text = (op) => `#${op.position} ${op.op}`) {
  const link = (op) => element("button", { title: op.name, onclick: () => reveal(op) }, text(op));
  const rest = listed.length - MOST_LINKS;
  return [...listed.slice(0, MOST_LINKS).map(link), rest > 0 && span("muted", `and ${number(rest)} more`)];
}

// One cause for each rule, over all subgraphs, worst first.
function causesLeft() {
  const causes = new Map();
  let start = 0;
  for (const part of subgraphsOf("after")) {
    for (const { answer, rule, strands, indices } of part.causes) {
      const key = `${answer}: ${rule}`;
      const cause = causes.get(key) ?? causes.set(key, { answer, rule, strands: 0, members: [] }).get(key);
      cause.strands += strands;
      for (const index of indices) cause.members.push(ops.after[start + index]);
    }
    start += part.graph.length;
  }
  const harm = (cause) => cause.strands + cause.members.length;
  return [...causes.values()].sort((a, b) => (a.answer === "refuses") - (b.answer === "refuses") || harm(b) - harm(a));
}

function showCauses() {
  const causes = causesLeft();
  byId("causes-section").hidden = !causes.length;
  causes.forEach((cause, rank) => {
    const { members } = cause, [first] = members;
    const kinds = [...new Set(members.map((op) => op.op))];
    const effect = cause.answer === "refuses" ? "refused" : `accepted, but it ${cause.answer}`;
    const strands = cause.strands ? `, stranding ${count(cause.strands, "other")}` : "";
    const tried = first.tried.map((attempt) => element("li", {}, `tried ${attempt}`));
    byId("causes").append(element("details", { open: rank === 0 },
      element("summary", {}, span(`dot ${first.state}`),
        element("b", {}, `${count(members.length, "op")} ${effect}${strands}`), `. The rule is that ${cause.rule} `,
        span("muted", `(${kinds.slice(0, 4).join(", ")}${kinds.length > 4 ? ", \u2026" : ""})`)),
      element("p", {}, span("name", first.name), IS_SEVERAL && `, in the ${first.where}`, `: ${first.reason.slice(cause.rule.length + 2)}`),
      tried.length > 0 && element("ul", { className: "muted" }, tried),
      element("p", {}, links(members, (op) => `#${op.position} ${op.op}${IS_SEVERAL ? ` of the ${op.where}` : ""}`))));
  });
}

// Both charts have one scale, so that a gain shows.
function showMemory() {
  const stages = ["before", "after"].filter((stage) => report[stage].memory?.steps.length);
  const top = 1.05 * Math.max(...stages.map((stage) => heightOf(report[stage].memory)));
  byId("memory-section").hidden = !stages.length;
  for (const stage of stages) {
    const { memory } = report[stage], peak = memory.steps[memory.peak_step];
    const parts = Object.entries(memory.parts).map(([part, bytes]) => `${size(bytes)} of ${part}`);
    const onPick = (step) => {
      const found = ops[stage].find((op) => op.name === step?.name && op.op === step.op);
      if (found) reveal(found);
    };
    const onHover = (step, event) => hover(step && { ...step, reason: `${size(step.bytes)} in use` }, event);
    byId("memory").append(element("figure", { id: `memory-${stage}` },
      element("figcaption", {}, element("b", {}, capitalised(stage)), span("", parts.join(", "))),
      memoryChart(memory, top, onPick, onHover),
      element("p", {}, element("b", {}, `The peak is ${size(peak.bytes)}`), `, at ${peak.op}.`,
        memory.has_offline_plan && " An offline plan places the tensors, and some may share bytes."),
      peakTable(memory, size)));
  }
}

function showRewrites() {
  const named = new Map(ops.before.map((op) => [op.name, op])), uses = new Map();
  for (const step of report.rewrites) (uses.get(step.rule) ?? uses.set(step.rule, []).get(step.rule)).push(step);
  byId("rewrites-section").hidden = !uses.size;
  for (const [rule, steps] of [...uses].sort((a, b) => b[1].length - a[1].length)) {
    const sites = new Set(steps.map((step) => named.get(step.op)).filter(Boolean));
    byId("rewrites").append(element("details", {},
      element("summary", {}, element("b", {}, rule), span("muted", ` \u00d7 ${number(steps.length)}`)),
      element("p", {}, sites.size ? links([...sites]) : "It was used on ops that other rewrites made.")));
  }
}

function showTuning() {
  const { tuning } = report, cells = (tag, ...texts) => element("tr", {}, texts.map((t) => element(tag, {}, t)));
  byId("tuning-section").hidden = !tuning?.input_us;
  if (!tuning?.input_us) return;
  byId("tuning").append(element("div", { className: "card" },
    `${capitalised(tuning.detail)}.`,
    tuning.threads > 1 && ` Timed on ${tuning.threads} threads.`,
    tuning.untried.length > 0 && ` Not tried, for lack of time or trials: ${tuning.untried.join("; ")}.`,
    tuning.trials.length > 0 && element("table", {}, cells("th", "Alternative", "Its time", "Best so far", "Outcome"),
      tuning.trials.map((t) => cells("td", t.alternative, time(t.time_us), time(t.best_us), t.kept ? "chosen" : "not faster")))));
}

function showDetails(op) {
  if (!op) return byId("details").replaceChildren(span("muted", "Pick an op in a graph or in the table."));
  const field = (title, parts) => (parts.some(Boolean) ? [element("dt", {}, title), element("dd", {}, parts)] : []);
  const lines = (texts, className) => texts.map((text) => element("p", { className }, text));
  const near = (indices) => links(indices.map((index) => ops[op.stage][index]));
  const other = op.stage === "after" ? "before" : "after", twin = twinOf(op, other);
  const partition = op.partition === null ? "" : `, partition ${op.partition}`;
  byId("details").replaceChildren(
    element("h3", {}, op.op, element("small", {}, ` #${op.position}, ${op.stage}`)),
    element("p", { className: "name" }, op.name),
    element("dl", {},
      field("In the", [IS_SEVERAL && op.where]),
      field("Runs on", [span(`dot ${op.state}`, STATES[op.state] + partition)]),
      field("Why", [op.state === "stranded" ? STRANDED : op.reason]),
      field("Rewrites tried", lines(op.tried, "")),
      field(`Time (${COST_KIND})`, [time(op.cost_us)]),
      field("Inputs", lines(op.inputs, "name")), field("Outputs", lines(op.outputs, "name")),
      field("Reads from", near(op.sources)), field("Read by", near(op.readers)),
      field(`The same tensor, ${other}`, links(twin ? [twin] : []))));
}

function twinOf(op, stage) {
  const named = ops[stage].filter((other) => other.name === op.name && other.where === op.where);
  return stage === op.stage ? op : named.length === 1 ? named[0] : null;
}

// Picks an op everywhere. The graph that was clicked stays where it is.
function pick(op, clicked = null) {
  if (op && byId("stage").value !== op.stage) {
    byId("stage").value = op.stage;
    filter();
  }
  for (const [stage, view] of Object.entries(views)) {
    view.pick(op && twinOf(op, stage), !clicked || (stage !== clicked && view.scale > view.least));
  }
  table.pick(op);
  showDetails(op);
}

function reveal(op) {
  pick(op);
  byId("explorer").scrollIntoView({ behavior: "smooth" });
}

function hover(op, event) {
  const tip = Object.assign(byId("tip"), { hidden: !op });
  if (!op) return;
  tip.replaceChildren(element("b", {}, op.op), element("div", { className: "name" }, op.name.slice(0, 200)), op.reason);
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - 400))}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean), state = byId("state").value;
  const matches = (op) => (!state || op.state === state) && words.every((word) => op.words.includes(word));
  for (const [stage, view] of Object.entries(views)) {
    view.highlight(words.length || state ? new Set(ops[stage].filter(matches)) : null);
  }
  const all = ops[byId("stage").value], rows = all.filter(matches);
  table.show(rows);
  byId("count").textContent = `${number(rows.length)} of ${count(all.length, "op")}`;
}

showFigures();
showCauses();
showMemory();
showRewrites();
showTuning();
showDetails(null);
byId("pipeline").append(report.pipeline);
byId("state").append(new Option("All ops", ""));
for (const [state, title] of Object.entries(STATES)) {
  if (!Object.values(ops).some((listed) => listed.some((op) => op.state === state))) continue;
  byId("legend").append(span(`dot ${state}`, title));
  byId("state").append(new Option(title, state));
}
const views = {};
for (const stage of ["before", "after"]) {
  const { on_device, ops: total } = report[stage].total;
  byId(stage).querySelector("span").append(`${number(on_device)} of ${count(total, "op")} on the ${report.device}`);
  views[stage] = new GraphView(byId(stage), ops[stage], (op) => pick(op, stage), hover);
}
const table = new OpTable(byId("scroller"), [
  { title: "#", width: "64px", text: (op) => String(op.position), key: (op) => op.index },
  IS_SEVERAL && { title: "Subgraph", width: "16%", text: (op) => op.where },
  { title: "Op", width: "19%", text: (op) => op.op },
  { title: "Name", width: "auto", text: (op) => op.name, style: () => "name" },
  { title: "Result", width: "19%", text: (op) => op.outputs.join(", "), style: () => "name" },
  { title: "Runs on", width: "170px", text: (op) => STATES[op.state], style: (op) => `dot ${op.state}` },
  { title: COST_KIND === "estimate" ? "Time (est.)" : "Time", width: "120px", text: (op) => time(op.cost_us),
    key: (op) => op.cost_us, largestFirst: true },
].filter(Boolean), pick);
for (const id of ["search", "stage", "state"]) byId(id).addEventListener("input", filter);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") pick(null);
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
filter();

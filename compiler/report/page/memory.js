// Memory over the ops: what is in use at each, and where the tensors of the peak lie.

const MOST_AT_PEAK = 8;

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// Tensors that a target gives no offsets are stacked.
function peakTensors({ at_peak }) {
  let top = 0;
  return at_peak.map((held) => ({ ...held, offset: held.offset ?? (top += held.bytes) - held.bytes }));
}

const heightOf = (memory) => peakTensors(memory).reduce(
  (most, held) => Math.max(most, held.offset + held.bytes), memory.steps[memory.peak_step]?.bytes ?? 1);

// One unit across is a step, and one unit up is a byte. `top` is the bytes at the chart's top.
function memoryChart(memory, top, onPick, onHover) {
  const { steps } = memory;
  const outline = steps.map((step, x) => `V${top - step.bytes}H${x + 1}`).join("");
  const chart = shape("svg", {
    viewBox: `0 0 ${steps.length} ${top}`, preserveAspectRatio: "none", role: "img",
    "aria-label": "The bytes in use at each op. The table below lists the tensors at the peak.",
  });
  chart.append(shape("path", { class: "in-use", d: `M0 ${top}${outline}V${top}Z` }));
  for (const { first, last, offset, bytes } of peakTensors(memory)) {
    chart.append(shape("rect", { class: "at-peak", x: first, width: last - first + 1, y: top - offset - bytes, height: bytes }));
  }
  chart.append(shape("path", { class: "outline", d: `M0 ${top}${outline}` }));
  chart.append(shape("path", { class: "peak", d: `M${memory.peak_step + 0.5} 0V${top}` }));
  const stepAt = (event) => {
    const box = chart.getBoundingClientRect();
    return steps[Math.floor(((event.clientX - box.left) / box.width) * steps.length)];
  };
  chart.onclick = (event) => onPick(stepAt(event));
  chart.onpointermove = (event) => onHover(stepAt(event), event);
  chart.onpointerleave = () => onHover(null);
  return chart;
}

function peakTable({ at_peak }, size) {
  const row = (name, type, bytes) => element("tr", {},
    element("td", { className: "name", title: name }, name), element("td", { className: "name" }, type),
    element("td", { className: "number" }, size(bytes)));
  const rest = at_peak.slice(MOST_AT_PEAK);
  return element("table", {}, at_peak.slice(0, MOST_AT_PEAK).map((held) => row(held.name, held.type, held.bytes)),
    rest.length > 0 && row(`and ${rest.length} more`, "", rest.reduce((sum, held) => sum + held.bytes, 0)));
}

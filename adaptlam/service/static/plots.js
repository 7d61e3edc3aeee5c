// The page's two plots, as SVG. They are drawn at their true width, so that labels keep their size.

import { element } from "./dom.js";
import { weight } from "./result.js";

const PREDICTED = "#d55e00", CALIBRATED = "#009e73", SEARCHED = "#0072b2";
const MARGIN = { left: 62, right: 14, top: 10, bottom: 38 };

function add(parent, tag, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text !== undefined) node.textContent = text;
  parent.append(node);
  return node;
}

// Round values that enclose all of `values`.
function ticks(values) {
  let low = Math.min(...values), high = Math.max(...values);
  if (low === high) [low, high] = [low - 1, high + 1];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = unit * [1, 2, 5, 10].find((times) => (high - low) / (unit * times) <= 5);
  const first = Math.floor(low / step), count = Math.ceil(high / step) - first + 1;
  return Array.from({ length: count }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

// Axes with λ across, and the functions that place values on them.
function axes(holder, height, across, up, levels) {
  const width = holder.clientWidth;
  holder.replaceChildren();
  const label = `${up} against ${across}`;
  const svg = add(holder, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  const floor = height - MARGIN.bottom, [low, high] = levels.length ? [levels[0], levels.at(-1)] : [0, 1];
  const x = (lam) => MARGIN.left + lam * (width - MARGIN.left - MARGIN.right);
  const y = (value) => floor - ((value - low) / (high - low)) * (floor - MARGIN.top);
  for (const level of levels) {
    add(svg, "line", { x1: x(0), x2: x(1), y1: y(level), y2: y(level), stroke: "#e6e8eb" });
    add(svg, "text", { x: x(0) - 8, y: y(level) + 4, "text-anchor": "end" }, level.toLocaleString("en", { maximumSignificantDigits: 6 }));
  }
  add(svg, "line", { x1: x(0), x2: x(1), y1: floor, y2: floor, stroke: "#888" });
  for (const lam of ticks([0, 1])) add(svg, "text", { x: x(lam), y: floor + 16, "text-anchor": "middle" }, lam);
  add(svg, "text", { x: x(0.5), y: height - 4, "text-anchor": "middle" }, across);
  add(svg, "text", { transform: `translate(12 ${(floor + MARGIN.top) / 2}) rotate(-90)`, "text-anchor": "middle" }, up);
  return { svg, x, y, floor };
}

function dot(svg, cx, cy, stroke, fill, about) {
  add(add(svg, "circle", { cx, cy, r: 4, stroke, fill, "stroke-width": 1.5 }), "title", {}, about);
}

const CORRECTED = "#6B8E23";

export const isPopulation = (job) => ["pbt", "pb2"].includes(job.tuner);

export function drawCurve(holder, job, points, methods, shares) {
  const levels = points.length ? ticks(points.map(([, score]) => score)) : [];
  const { svg, x, y, floor } = axes(holder, 260, "λ", job.env ? "return" : "estimated return", levels);
  const marks = [["predicted", PREDICTED], ["calibrated", CALIBRATED]];
  if (job.corrected !== null) marks.push(["corrected", CORRECTED]);
  if (!isPopulation(job)) marks.push(["searched", SEARCHED]);
  const legend = element("p", "", { className: "legend" });
  holder.prepend(legend);
  for (const [name, stroke] of marks.filter(([name]) => job[name] !== null)) {
    add(svg, "line", { x1: x(job[name]), x2: x(job[name]), y1: MARGIN.top, y2: floor, stroke, "stroke-dasharray": "5 4" });
    legend.append(element("span", `╌ ${name} ${weight(job[name])}`, { style: `color: ${stroke}` }));
  }
  if (!points.length) add(svg, "text", { x: x(0.5), y: floor / 2, "text-anchor": "middle" }, "No trial has finished yet.");
  const ways = methods.map((method, k) => [method, shares[k].map((share) => Math.round(100 * share)).join(" : ")].join(" ").trim());
  for (const way of new Set(ways)) {
    const [own, colour] = [points.filter((_, k) => ways[k] === way), way.startsWith("plain") ? "#222" : CORRECTED];
    // A population's members have different pasts, so they lie on no one curve.
    if (!isPopulation(job)) {
      add(svg, "polyline", { points: own.map(([lam, score]) => `${x(lam)},${y(score)}`).join(" "), fill: "none", stroke: colour });
    }
    for (const [lam, score] of own) dot(svg, x(lam), y(score), colour, colour, `λ = ${lam}, ${way}: ${score.toPrecision(4)}`);
  }
}

export function drawScatter(holder, jobs) {
  const { svg, x, y } = axes(holder, 272, "searched λ*", "predicted λ", ticks([0, 1]));
  add(svg, "line", { x1: x(0), y1: y(0), x2: x(1), y2: y(1), stroke: "#aaa", "stroke-dasharray": "4 4" });
  for (const job of jobs.filter((job) => !isPopulation(job))) {
    // A searched λ is comparable only with the prediction for the same method.
    if (job.method === "corrected") {
      dot(svg, x(job.searched), y(job.corrected), CORRECTED, CORRECTED, job.name || job.id);
      continue;
    }
    dot(svg, x(job.searched), y(job.predicted), PREDICTED, "none", job.name || job.id);
    dot(svg, x(job.searched), y(job.calibrated), CALIBRATED, CALIBRATED, job.name || job.id);
  }
}

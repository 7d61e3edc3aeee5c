// Whatever a user wrote reaches the page through textContent only.

import { showAssessment } from "./assessment.js";
import { drawCurve, drawScatter, isPopulation } from "./plots.js";

const REFRESH_MS = 1000, SCATTER_MS = 30000, PAGE_SIZE = 20;
const $ = (selector) => document.querySelector(selector);
const drawn = new Map();
// `pages` has the id before which each older page starts.
const view = { rules: null, chosen: null, pages: [], next: null, key: null, sent: null };

async function ask(route, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.token}`, ...options.headers };
  const answer = await fetch(`v1/${route}`, { ...options, headers }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (answer.status === 401) delete sessionStorage.token;
  if (!answer.ok) throw new Error((await answer.json().catch(() => ({}))).detail ?? answer.statusText);
  return answer;
}

const json = async (route, options) => (await ask(route, options)).json();

function say(node, text) {
  node.textContent = text ?? "";
  node.hidden = !text;
}

// Redrawing what has not changed would take away the focus, the selection and tooltips.
function changed(part, content) {
  const before = drawn.get(part);
  drawn.set(part, JSON.stringify(content));
  return before !== drawn.get(part);
}

function showJobs(jobs) {
  const rows = jobs.map((job) => {
    const row = document.createElement("tr"), link = document.createElement("button");
    link.textContent = job.name || job.id;
    link.onclick = () => choose(job.id);
    row.insertCell().append(link);
    const when = new Date(job.submitted).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    const searched = job.searched !== null && isPopulation(job) ? "schedule" : job.searched?.toFixed(2);
    const task = `${job.env ?? "offline"}, ${job.algo}, ${job.tuner}`;
    for (const text of [job.state, task, when, job.predicted?.toFixed(2), searched]) {
      row.insertCell().textContent = text ?? "–";
    }
    row.cells[1].className = job.state;
    row.classList.toggle("chosen", job.id === view.chosen);
    return row;
  });
  $("#jobs").replaceChildren(...rows);
  $("#no-jobs").hidden = rows.length > 0;
}

async function showChosen() {
  const { job, points, methods } = await json(`jobs/${view.chosen}/progress`);
  if (job.id !== view.chosen) return;
  const active = ["queued", "running"].includes(job.state);
  $("#job").hidden = false;
  $("#job-title").textContent = job.name ? `${job.name} (${job.id})` : job.id;
  $("#job-state").textContent = (job.state === "running" && job.stage) || job.state;
  $("#job-state").className = job.state;
  $("#job-share").hidden = job.state !== "running" || job.share === null;
  $("#job-share").value = job.share ?? 0;
  say($("#job-error"), job.error);
  $("#report").hidden = $("#policy").hidden = job.state !== "succeeded";
  $("#cancel").hidden = !active;
  $("#resume").hidden = active || job.state === "succeeded";
  if (changed("assessment", [job.id, job.state])) {
    showAssessment(null);
    // A job from before assessments has none.
    const found = job.state === "succeeded" && (await json(`jobs/${job.id}/assessment`).catch(() => null));
    if (job.id === view.chosen) showAssessment(found);
  }
  if (changed("curve", [job.id, job.predicted, job.searched, points])) drawCurve($("#curve"), job, points, methods);
  if ($("#log-box").open) {
    const log = await (await ask(`jobs/${job.id}/logs`)).text();
    if (changed("log", log)) $("#log").textContent = log;
  }
}

async function showScatter() {
  const all = [];
  for (let next = ""; next !== null; ) {
    const page = await json(`jobs?state=succeeded&limit=500&before=${next}`);
    all.push(...page.jobs);
    next = page.next;
  }
  drawScatter($("#scatter"), all);
}

async function refresh() {
  try {
    if (!sessionStorage.token) return;
    if (!view.rules) {
      view.rules = await json("rules");
      const select = $("#submit").elements.env;
      select.replaceChildren(select.options[0], ...view.rules.environments.map((id) => new Option(id)));
    }
    const { jobs, next } = await json(`jobs?limit=${PAGE_SIZE}&before=${view.pages.at(-1) ?? ""}`);
    view.next = next;
    view.chosen ??= jobs[0]?.id;
    $("#older").hidden = !next;
    $("#newer").hidden = !view.pages.length;
    if (changed("jobs", [view.chosen, jobs.map((job) => [job.id, job.state, job.predicted])])) showJobs(jobs);
    if (view.chosen) await showChosen();
    const done = jobs.filter((job) => job.state === "succeeded").map((job) => job.id);
    if (changed("scatter", [done, Math.floor(Date.now() / SCATTER_MS)])) await showScatter();
    const { status } = await (await fetch("health")).json();
    say($("#trouble"), status !== "ok" && "The service has trouble with Ray or its storage. Jobs wait, and are not lost.");
  } catch (error) {
    say($("#trouble"), error.message);
  } finally {
    $("#login").hidden = Boolean(sessionStorage.token);
    $("main").hidden = !sessionStorage.token || !view.rules;
  }
}

function choose(id) {
  view.chosen = id;
  return refresh();
}

async function upload(file) {
  const most = view.rules.limits.upload_bytes;
  if (file.size > most) throw new Error(`${file.name} is over the limit of ${most.toLocaleString("en")} bytes.`);
  const stored = await json("datasets", { method: "POST", body: file }).catch((error) => {
    throw new Error(`${file.name}: ${error.message}`);
  });
  return stored.name;
}

function otherSettings(text) {
  try {
    const settings = JSON.parse(text.trim() || "{}");
    if (settings?.constructor === Object) return settings;
  } catch {}
  throw new Error('Other settings must be a JSON object, such as {"gamma": 0.95}.');
}

async function submit(form) {
  const { more, target, source: _, ...fields } = Object.fromEntries(new FormData(form));
  const settings = { ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value)), ...otherSettings(more) };
  const files = [...form.elements.source.files];
  const data = { target: await upload(target), source: await Promise.all(files.map(upload)) };
  // The service knows an upload by its hash, so the files' names travel as a setting.
  const names = files.map((file) => file.name.slice(-190));
  if (files.length > 1 && new Set(names).size === names.length) settings.source_names ??= names;
  const body = JSON.stringify({ ...settings, ...data });
  // Pressing again after a lost answer must not make a second job.
  if (body !== view.sent) [view.sent, view.key] = [body, crypto.getRandomValues(new Uint32Array(4)).join("-")];
  const headers = { "Content-Type": "application/json", "Idempotency-Key": view.key };
  const job = await json("jobs", { method: "POST", body, headers });
  [view.sent, view.pages] = [null, []];
  await choose(job.id);
}

$("#submit").onsubmit = async (event) => {
  event.preventDefault();
  const button = $("#submit button");
  button.disabled = true;
  await submit(event.target).then(() => say($("#refusal")), (error) => say($("#refusal"), error.message));
  button.disabled = false;
};

$("#login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = event.target.elements.token.value.trim();
  refresh();
};

const actions = {
  cancel: () => ask(`jobs/${view.chosen}/cancel`, { method: "POST" }),
  resume: () => ask(`jobs/${view.chosen}/resume`, { method: "POST" }),
  older: () => view.next && view.pages.at(-1) !== view.next && view.pages.push(view.next),
  newer: () => view.pages.pop(),
  close: () => $("#viewer").close(),
  async report() {
    $("#viewer iframe").srcdoc = await (await ask(`jobs/${view.chosen}/report`)).text();
    $("#viewer").showModal();
  },
  async policy() {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await (await ask(`jobs/${view.chosen}/policy`)).blob());
    link.download = `${view.chosen}.safetensors`;
    link.click();
    URL.revokeObjectURL(link.href);
  },
};
for (const [id, act] of Object.entries(actions)) {
  $(`#${id}`).onclick = () => Promise.resolve(act()).then(refresh, (error) => alert(error.message));
}

// A fragment never leaves the browser, so a link can carry the token.
if (location.hash.startsWith("#token=")) {
  sessionStorage.token = decodeURIComponent(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}
for (;;) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, REFRESH_MS));
}

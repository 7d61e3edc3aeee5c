// Signing in, the list of jobs, and keeping the page in step with the service and the address bar.

import { ask, download, isSignedIn, json, signOut } from "./api.js";
import { $, changed, element, say } from "./dom.js";
import { withFields } from "./fields.js";
import { onSubmitted, startFrom, useRules } from "./form.js";
import { showJob, shown, showReport } from "./job.js";
import { drawScatter, isPopulation } from "./plots.js";
import { tone, weight } from "./result.js";

const REFRESH_MS = 1000, SCATTER_MS = 30000, PAGE_SIZE = 20;
// `pages` has the id before which each older page starts. `arriving` is set until a link has been followed.
const view = { ready: false, chosen: null, report: false, arriving: false, pages: [], next: null, succeeded: [] };

function showJobs(jobs) {
  const headings = [...document.querySelectorAll("#list th")].map((cell) => cell.textContent);
  const rows = jobs.map((job) => {
    const row = document.createElement("tr");
    row.insertCell().append(element("a", job.name || job.id, { href: `#job=${job.id}` }));
    const when = new Date(job.submitted).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    const lambdas = [job.predicted, job.searched, job.policy_lambda].map((lam) => (lam === null ? "–" : weight(lam)));
    if (isPopulation(job) && job.searched !== null) lambdas.splice(1, 2, "schedule", `mean ${lambdas[2]}`);
    const state = job.verdict ? `verdict: ${job.verdict}${job.within_limit === false ? ", may break the cost limit" : ""}` : job.state;
    const task = { train: ["train", job.algo], tune: [job.algo, job.tuner], assess: ["assess"] }[job.command];
    for (const text of [state, [job.env ?? "offline", ...task].join(", "), when, ...lambdas]) {
      row.insertCell().textContent = text;
    }
    headings.forEach((heading, k) => (row.cells[k].dataset.heading = heading));
    row.cells[1].className = tone(job);
    row.classList.toggle("chosen", job.id === view.chosen);
    return row;
  });
  const focused = $("#jobs a:focus")?.hash;
  $("#jobs").replaceChildren(...rows);
  [...document.querySelectorAll("#jobs a")].find((link) => link.hash === focused)?.focus({ preventScroll: true });
  $("#no-jobs").hidden = rows.length > 0;
  $("#list table").hidden = !rows.length;
}

async function showUsage() {
  const { bytes, limit } = await json("storage"), mib = (count) => (count / 2 ** 20).toLocaleString("en", { maximumFractionDigits: 1 });
  say($("#usage"), `The jobs and uploads take ${mib(bytes)}${limit ? ` of ${mib(limit)}` : ""} MiB.`);
  say($("#full"), limit && bytes > limit && "The service is full, and takes no new jobs. Remove old ones.");
}

async function showList() {
  const { jobs, next } = await json(`jobs?limit=${PAGE_SIZE}&before=${view.pages.at(-1) ?? ""}`);
  view.next = next;
  view.chosen ??= jobs[0]?.id;
  $("#older").hidden = !next;
  $("#newer").hidden = !view.pages.length;
  if (changed("jobs", [view.chosen, jobs.map((job) => [job.id, job.state, job.predicted])])) showJobs(jobs);
  if (changed("usage", jobs.map((job) => [job.id, job.state]))) await showUsage();
  const done = jobs.filter((job) => job.state === "succeeded").map((job) => job.id);
  if (changed("succeeded", [done, Math.floor(Date.now() / SCATTER_MS)])) {
    const all = [];
    for (let before = ""; before !== null; ) {
      const page = await json(`jobs?state=succeeded&limit=500&before=${before}`);
      all.push(...page.jobs.filter((job) => job.searched !== null));
      before = page.next;
    }
    view.succeeded = all;
  }
  $("#overview").hidden = !view.succeeded.length;
  if (changed("scatter", [view.succeeded, $("#scatter").clientWidth])) drawScatter($("#scatter"), view.succeeded);
}

async function showChosen() {
  const id = view.chosen, isWanted = () => id === view.chosen && isSignedIn();
  try {
    await showJob(id, isWanted);
  } catch (error) {
    if (isWanted() && shown.job !== id) $("#job").hidden = true;
    throw error.status === 404 ? new Error("There is no such job. Check the link, or choose one from the list.") : error;
  }
  if (!isWanted()) return;
  if (view.arriving) $("#job").scrollIntoView({ block: innerHeight < $("#job").offsetHeight ? "start" : "nearest" });
  view.arriving = false;
  if (view.report && shown.report !== id) await showReport(id, () => isWanted() && view.report, closeReport);
}

function showSignIn() {
  $("#login").hidden = isSignedIn();
  $("#sign-out").hidden = !isSignedIn();
  $("main").hidden = !isSignedIn() || !view.ready;
}

async function refresh() {
  try {
    if (!isSignedIn()) return;
    if (!view.ready) useRules(await json("rules"));
    view.ready = true;
    // Before the plots are drawn, which need their width.
    showSignIn();
    await showList();
    if (view.chosen) await showChosen();
    const { status } = await (await fetch("health")).json();
    say($("#trouble"), status !== "ok" && "The service has trouble with Ray or its storage. Jobs wait, and are not lost.");
  } catch (error) {
    say($("#trouble"), error.message);
  } finally {
    showSignIn();
  }
}

// A fragment never leaves the browser, so a link can carry the token as well as a job.
function followLink() {
  const link = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  if (link.has("token")) {
    sessionStorage.token = link.get("token").trim();
    link.delete("token");
    history.replaceState(null, "", location.pathname + (String(link) && `#${link}`));
  }
  const id = link.get("report") ?? link.get("job");
  view.chosen = id ? id.replace(/\W/g, "_") : null;
  view.arriving = Boolean(id);
  view.report = link.has("report");
  if (!view.report) closeReport();
  return refresh();
}

function closeReport() {
  // Opening it made an entry in the history, unless a link from elsewhere led to it.
  if (view.report && history.state?.opened) history.back();
  else if (view.report) history.replaceState(null, "", `#job=${view.chosen}`);
  [view.report, shown.report] = [false, null];
  $("#viewer").close();
}

$("#report").onclick = (event) => {
  event.preventDefault();
  history.pushState({ opened: true }, "", `#report=${shown.job}`);
  followLink();
};

async function removeJob() {
  const { id, name } = shown.record;
  if (!confirm(`Remove ${name || id} for good, with its results and the files that no other job uses?`)) return;
  await ask(`jobs/${id}`, { method: "DELETE" });
  [shown.job, view.chosen, view.pages, $("#job").hidden] = [null, null, [], true];
  history.replaceState(null, "", location.pathname);
}

onSubmitted((id) => {
  view.pages = [];
  history.pushState(null, "", `#job=${id}`);
  return followLink();
});

$("#login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = event.target.elements.token.value.trim();
  event.target.reset();
  refresh();
};

$("#sign-out").onclick = () => {
  signOut();
  // Nothing of the jobs stays in the page.
  location.replace(location.pathname);
};

const actions = {
  cancel: () => ask(`jobs/${shown.job}/cancel`, { method: "POST" }),
  resume: () => ask(`jobs/${shown.job}/resume`, { method: "POST" }),
  policy: () => download(`jobs/${shown.job}/policy`, `${shown.job}.safetensors`),
  onnx: () => download(`jobs/${shown.job}/onnx`, `${shown.job}.onnx`),
  measure: () => startFrom(shown.record, "assess"),
  again: () => startFrom(shown.record, shown.record.command === "tune" ? "tune" : "train"),
  remove: removeJob,
  "save-report": () => download(`jobs/${shown.job}/report`, `${shown.job}.html`),
  "save-viewed": () => download(`jobs/${shown.report}/report`, `${shown.report}.html`),
  older: () => view.next && view.pages.at(-1) !== view.next && view.pages.push(view.next),
  newer: () => view.pages.pop(),
  close: closeReport,
};
for (const [id, act] of Object.entries(actions)) {
  $(`#${id}`).onclick = async ({ target }) => {
    if (target.ariaBusy === "true") return;
    target.ariaBusy = true;
    await Promise.resolve(act()).then(refresh, (error) => alert(withFields(error.message)));
    target.ariaBusy = false;
  };
}
$("#viewer").oncancel = closeReport;
// A link to where the page already is changes no fragment.
$("#jobs").addEventListener("click", (event) => event.target.hash === location.hash && followLink());
addEventListener("hashchange", followLink);

await followLink();
for (;;) {
  await new Promise((wake) => setTimeout(wake, REFRESH_MS));
  await refresh();
}

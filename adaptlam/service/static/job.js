// The chosen job's card, and its report.

import { ask, json } from "./api.js";
import { $, changed, element, say } from "./dom.js";
import { withFields } from "./fields.js";
import { drawCurve } from "./plots.js";
import { showResult } from "./result.js";

// The card's buttons act on the job that it shows, and the dialog's on its own.
export const shown = { job: null, record: null, report: null };
let last = { id: null, card: null };

// `isWanted` says whether the job is still the chosen one, after a wait.
export async function showJob(id, isWanted) {
  const { job, points, methods, shares } = await json(`jobs/${id}/progress`);
  const done = job.state === "succeeded", active = ["queued", "running"].includes(job.state);
  if (done && last.id !== id) last = { id, card: await json(`jobs/${id}/card`) };
  const card = done ? last.card : null;
  const log = $("#log-box").open ? await (await ask(`jobs/${id}/logs`)).text() : "";
  if (!isWanted()) return;
  [shown.job, shown.record] = [id, job];
  $("#job").hidden = false;
  if (changed("job", job)) {
    const [target, ...sources] = job.file_names.map((name) => name || "no name");
    say($("#job-title"), job.name ? `${job.name} (${id})` : id);
    $("#job-title").href = `#job=${id}`;
    $("#report").href = `#report=${id}`;
    $("#job-progress").hidden = done;
    $("#job-state").textContent = (job.state === "running" && job.stage) || job.state;
    $("#job-state").className = job.state;
    $("#job-share").hidden = job.state !== "running" || job.share === null;
    $("#job-share").value = job.share ?? 0;
    say($("#job-error"), withFields(job.error));
    say($("#job-files"), job.file_names.some(Boolean) && `Target: ${target}. Source data: ${sources.join(", ")}.`);
    $("#report").hidden = $("#save-report").hidden = $("#measure").hidden = !done;
    $("#policy").hidden = $("#onnx").hidden = !card?.saved;
    $("#remove").hidden = $("#again").hidden = active;
    $("#cancel").hidden = !active;
    $("#resume").hidden = active || done;
    showResult(job, card);
  }
  $("#search").hidden = job.command !== "tune" || (job.predicted === null && !points.length);
  if (changed("curve", [id, job.predicted, job.searched, points, $("#curve").clientWidth])) {
    drawCurve($("#curve"), job, points, methods, shares);
  }
  if (changed("log", log)) $("#log").textContent = log;
}

export async function showReport(id, isWanted, close) {
  shown.report = id;
  $("#frame").replaceChildren(element("p", "Loading the report…", { role: "status" }));
  // Chromium does not draw again a frame that was filled while its dialog was closed.
  if (!$("#viewer").open) $("#viewer").showModal();
  const srcdoc = await ask(`jobs/${id}/report`).then((answer) => answer.text(), (error) => {
    close();
    throw error;
  });
  if (!isWanted()) return;
  const frame = element("iframe", "", { title: "Report" });
  // No script runs in it. Its keys reach this page only because the two have one origin.
  frame.setAttribute("sandbox", "allow-same-origin");
  frame.onload = () => frame.contentDocument.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  frame.srcdoc = srcdoc;
  $("#frame").replaceChildren(frame);
}

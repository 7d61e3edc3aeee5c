// The form that submits a job, afresh or as the next round of an earlier one.

import { ask, json } from "./api.js";
import { showPreview } from "./columns.js";
import { $, element, say } from "./dom.js";
import { fields, fillWith, form, service, settings, withFields } from "./fields.js";

const PREVIEW_DELAY_MS = 400;
const READ_WITH = ["target", "columns", "reward", "cost", "encoding", "more"];
// `earlier` is the job that the form starts from, with its settings.
let sources = [], sent = null, earlier = null, uploads = new WeakMap(), previews = 0;

export function useRules(found) {
  service.rules = found;
  for (const menu of [fields.env, fields.simulator]) {
    menu.replaceChildren(menu.options[0], ...found.environments.map((id) => new Option(id)));
  }
}

// A file input forgets its files when more are picked, as from another folder.
function setSources(files) {
  sources = files;
  const all = new DataTransfer();
  for (const file of files) all.items.add(file);
  fields.source.files = all.files;
  $("#chosen-sources").replaceChildren(...files.map((file) => {
    const item = element("li", file.name), onclick = () => setSources(sources.filter((other) => other !== file));
    item.append(element("button", "Remove", { type: "button", ariaLabel: `Remove ${file.name}`, onclick }));
    return item;
  }));
}

fields.source.onchange = () => {
  const all = [...sources, ...fields.source.files];
  setSources([...new Map(all.map((file) => [`${file.size} ${file.lastModified} ${file.name}`, file])).values()]);
};

function showFields() {
  const command = fields.command.value;
  for (const part of form.querySelectorAll("[data-for]")) {
    part.hidden = !part.dataset.for.includes(command);
    for (const field of part.querySelectorAll("input, select")) field.disabled = part.hidden;
  }
  fields.command.querySelector("[value=assess]").disabled = !earlier;
  fields.target.required = !earlier;
  $("#target-hint").textContent = earlier ? "new logs to add, such as a trial's" : "logs of the real system";
  $("#source-hint").textContent = earlier ? "leave empty to keep the same" : "add one file or several";
  $("#earlier").hidden = !earlier;
  $("#earlier span").textContent = `With the settings and files of ${earlier?.job.name || earlier?.job.id}.`;
}

export async function startFrom(job, command) {
  const old = job ? await json(`jobs/${job.id}/settings`) : {};
  [earlier, sent] = [job && { job, old }, null];
  // What only a search takes would be refused.
  const searching = command === "tune" ? [] : service.rules.search_settings;
  fillWith(Object.fromEntries(Object.entries(old).filter(([name]) => !searching.includes(name))));
  fields.command.value = command;
  setSources([]);
  for (const id of ["#refusal", "#receipt"]) say($(id));
  showFields();
  form.scrollIntoView();
  fields.target.focus({ preventScroll: true });
  await preview();
}

async function upload(file, encoding) {
  const most = service.rules.limits.upload_bytes;
  if (file.size > most) throw new Error(`${file.name} is over the limit of ${most.toLocaleString("en")} bytes.`);
  // Sending it would fail too, but as though the service were down.
  const reader = file.stream().getReader();
  await reader.read().then(() => reader.cancel(), () => {
    if (sources.includes(file)) setSources(sources.filter((other) => other !== file));
    else fields.target.value = "";
    throw new Error(`${file.name} has changed since it was chosen. Choose it again.`);
  });
  // A job's removal may have taken an earlier upload with it.
  const isThere = uploads.has(file) && (await ask(`datasets/${uploads.get(file)}`).catch(() => false));
  if (!isThere) {
    const query = new URLSearchParams(encoding ? { encoding } : {});
    const stored = await json(`datasets?${query}`, { method: "POST", body: file }).catch((error) => {
      throw new Error(`${file.name}: ${error.message}`);
    });
    uploads.set(file, stored.name);
  }
  return uploads.get(file);
}

// The service knows an upload by its hash alone, so the files' names go with it.
async function request(withSources) {
  const given = settings(), logs = [...fields.target.files], files = withSources ? sources : [];
  const [target, source] = await Promise.all([logs, files].map((each) => Promise.all(each.map((file) => upload(file, given.encoding)))));
  const simulator = withSources && fields.simulator.value ? [`env:${fields.simulator.value}`] : [];
  const named = [...files.map((file) => file.name), ...simulator], all = [...source, ...simulator];
  const logNames = logs.map((file) => file.name);
  if (!earlier) {
    return JSON.stringify({ file_names: [logNames.join(" + "), ...named], ...given, target: target[1] ? target : target[0], source: all });
  }
  // A setting that has been taken out of the form is not inherited.
  const { target: _, source: __, source_names, ...old } = earlier.old;
  const cleared = Object.fromEntries(Object.keys(old).map((name) => [name, null]));
  const data = { based_on: earlier.job.id, more_logs: target, ...(all.length && { source: all }) };
  return JSON.stringify({ file_names: [...logNames, ...named], ...cleared, ...given, ...data });
}

async function preview() {
  const turn = ++previews;
  if (!earlier && !fields.target.files.length) return showPreview({});
  $("#reading").ariaBusy = true;
  const found = await request(false)
    .then((body) => json("previews", { method: "POST", body }))
    .catch((error) => ({ problem: error.message }));
  if (turn !== previews) return;
  showPreview(found);
  $("#reading").ariaBusy = false;
}

let waiting;
form.oninput = (event) => {
  sent = null;
  showFields();
  if (!READ_WITH.includes(event.target.name)) return;
  previews++;
  $("#reading").ariaBusy = true;
  clearTimeout(waiting);
  waiting = setTimeout(preview, PREVIEW_DELAY_MS);
};
$("#afresh").onclick = () => startFrom(null, "train");
showFields();

async function submit() {
  if (!earlier && !sources.length && !fields.simulator.value) throw new Error("Choose source data, or a simulator.");
  const body = await request(true);
  // Until the form changes, a second press must not make a second job.
  if (body !== sent?.body) sent = { body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const headers = { "Content-Type": "application/json", "Idempotency-Key": sent.key };
  const answer = await ask("jobs", { method: "POST", body, headers });
  return { job: await answer.json(), isNew: answer.status === 201 };
}

export function onSubmitted(show) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    $("#send").disabled = true;
    say($("#refusal"));
    say($("#receipt"), "Uploading and checking the data…");
    try {
      const { job, isNew } = await submit();
      say($("#receipt"), isNew ? `Submitted as ${job.id}.` : `Already submitted as ${job.id}. Change the form for another job.`);
      await show(job.id);
    } catch (error) {
      say($("#receipt"));
      say($("#refusal"), withFields(error.message));
      $("#refusal").scrollIntoView({ block: "nearest" });
    } finally {
      $("#send").disabled = false;
    }
  };
}

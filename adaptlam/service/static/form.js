// The form that submits a job.

import { ask, json } from "./api.js";
import { $, element, say } from "./dom.js";

const form = $("#submit"), fields = form.elements;
const LABELS = {
  target: "Target data", source: "Source data", name: "Name", env: "Target environment", algo: "Algorithm",
  tuner: "Tuner", steps: "Steps", seeds: "Seeds", columns: "Columns", encoding: "Encoding",
};
// A flag, with the value after it where that cannot be a word of the sentence.
const FLAG = /(?<![^\s(])--([a-z][a-z0-9-]*)(?![\w-]|\.\w)(?: ('[^']*'|\w+=\w+|[a-z]+\d+|utf-[\w-]+|[\w-]+(?=[.,:;](?:\s|$)))(?<! alone| that| too| either))?/g;
let rules = null, sources = [], sent = null;

export function useRules(found) {
  rules = found;
  fields.env.replaceChildren(fields.env.options[0], ...rules.environments.map((id) => new Option(id)));
}

// The service's remedies name the command line's flags.
export function inTermsOfTheForm(message) {
  return message?.replace(" See --help for the settings.", "").replace(FLAG, (whole, flag, value) => {
    const name = flag === "env-arg" ? "env_args" : flag.replaceAll("-", "_");
    if (!rules.settings.includes(name)) return whole;
    const bare = value?.replaceAll("'", "");
    if (Object.hasOwn(LABELS, name)) return `${bare ? `“${bare}” in ` : ""}the field ${LABELS[name]}`;
    return `"${name}"${bare ? `: "${bare}"` : ""} in Other settings`;
  });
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
form.oninput = () => (sent = null);

function otherSettings() {
  try {
    const settings = JSON.parse(fields.more.value.trim() || "{}");
    if (Object.getPrototypeOf(settings) === Object.prototype) return settings;
  } catch {}
  throw new Error('Other settings must be a JSON object, such as {"gamma": 0.95}.');
}

function settings() {
  const found = otherSettings();
  for (const [name, label] of Object.entries(LABELS)) {
    const value = fields[name].value.trim(), isFile = fields[name].type === "file";
    // With no environment chosen, the form says that the job is scored offline.
    if (!value && name !== "env") continue;
    if (name in found && (isFile || String(found[name] ?? "") !== value)) {
      throw new Error(`Other settings has another "${name}" than the field ${label}. Give it in the field only.`);
    }
    if (value && !isFile) found[name] = value;
  }
  return found;
}

async function upload(file, encoding) {
  const most = rules.limits.upload_bytes;
  if (file.size > most) throw new Error(`${file.name} is over the limit of ${most.toLocaleString("en")} bytes.`);
  // Sending it would fail too, but as though the service were down.
  const reader = file.stream().getReader();
  await reader.read().then(() => reader.cancel(), () => {
    if (sources.includes(file)) setSources(sources.filter((other) => other !== file));
    else fields.target.value = "";
    throw new Error(`${file.name} has changed since it was chosen. Choose it again.`);
  });
  const query = new URLSearchParams(encoding ? { encoding } : {});
  const stored = await json(`datasets?${query}`, { method: "POST", body: file }).catch((error) => {
    throw new Error(`${file.name}: ${error.message}`);
  });
  return stored.name;
}

async function submit() {
  const given = settings(), files = [...fields.target.files, ...sources];
  const [target, ...source] = await Promise.all(files.map((file) => upload(file, given.encoding)));
  // The service knows an upload by its hash alone.
  const body = JSON.stringify({ file_names: files.map((file) => file.name), ...given, target, source });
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
      say($("#refusal"), inTermsOfTheForm(error.message));
      $("#refusal").scrollIntoView({ block: "nearest" });
    } finally {
      $("#send").disabled = false;
    }
  };
}

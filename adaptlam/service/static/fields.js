// The form's fields, and the settings that they stand for.

import { $ } from "./dom.js";

export const form = $("#submit"), fields = form.elements;
const LABELS = {
  target: "Target data", source: "Source data", name: "Name", command: "Job", columns: "Columns", reward: "Reward",
  cost: "Cost", horizon: "Horizon", max_cost: "Cost limit", baseline: "Baseline", env: "Target environment",
  algo: "Algorithm", tuner: "Tuner", steps: "Steps", seeds: "Seeds", encoding: "Encoding",
};
const FLAG = /(?<![^\s(])--([a-z][a-z0-9-]*)(?![\w-]|\.\w)/g;
export const service = { rules: null };

// The service's remedies name the command line's flags.
export function withFields(message) {
  if (!message) return message;
  const places = [...new Set(message.match(FLAG))].flatMap((flag) => {
    const name = flag.slice(2).replaceAll("-", "_").replace(/_arg$/, "_args");
    if (Object.hasOwn(LABELS, name)) return `${flag} is the field ${LABELS[name]}`;
    return [...service.rules.settings, "tried"].includes(name) ? `${flag} is "${name}" in Other settings` : [];
  });
  const text = message.replace(" See --help for the settings.", "");
  return places.length ? `${text} (On this page, ${places.join(", and ")}.)` : text;
}

function otherSettings() {
  try {
    const settings = JSON.parse(fields.more.value.trim() || "{}");
    if (Object.getPrototypeOf(settings) === Object.prototype) return settings;
  } catch {}
  throw new Error('Other settings must be a JSON object, such as {"gamma": 0.95}.');
}

export function settings() {
  const found = otherSettings();
  for (const [name, label] of Object.entries(LABELS)) {
    const value = fields[name].value.trim(), isFile = fields[name].type === "file";
    // With no environment chosen, the form says that the job is scored offline.
    if (fields[name].disabled || (!value && name !== "env")) continue;
    if (name in found && (isFile || String(found[name] ?? "") !== value)) {
      throw new Error(`Other settings has another "${name}" than the field ${label}. Give it in the field only.`);
    }
    if (value && !isFile) found[name] = value;
  }
  return found;
}

// The form, as it would have been filled in for a job with these settings.
export function fillWith({ target, source, source_names, columns, ...rest }) {
  form.reset();
  fields.columns.value = Object.entries(columns ?? {}).map(([role, names]) => `${role}=${names}`).join("; ");
  for (const name of Object.keys(rest).filter((name) => Object.hasOwn(LABELS, name))) {
    fields[name].value = rest[name] ?? "";
    if (fields[name].value) delete rest[name];
  }
  fields.more.value = Object.keys(rest).length ? JSON.stringify(rest) : "";
}

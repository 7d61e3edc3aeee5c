// The logs' columns, each with a menu of roles. The menus write the field Columns, which the job takes.

import { $, changed, element, say } from "./dom.js";
import { fields, withFields } from "./fields.js";

const ROLES = {
  observations: "measurement", actions: "actuator", disturbances: "disturbance", "cyclic:24": "hour of the day",
  "cyclic:360": "angle in degrees", step: "time", controller: "controller's name", rewards: "reward", costs: "cost",
  episode: "episode", terminals: "trip", ignore: "left out",
};
// A name is matched without its unit and punctuation, some of which would end it in the field.
const nameOf = (title) => (title.replace(/\s*[([][^([]*[)\]]$/, "") || title).replace(/[,;=:*]/g, " ").trim();
const keyOf = (name) => nameOf(name).toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "");

function setRole(title, choice) {
  const parts = fields.columns.value.split(";").filter((part) => part.trim()).map((part) => part.split(/=(.*)/));
  const roles = new Map(parts.map(([role, entries = ""]) => [role.trim(), entries.split(",").map((entry) => entry.trim())]));
  const owner = (role, entry) => ({ setpoints: entry.replace(/.*:/, ""), cyclic: entry.replace(/:[^:]*$/, "") })[role] ?? entry;
  for (const [role, entries] of roles) roles.set(role, entries.filter((entry) => keyOf(owner(role, entry)) !== keyOf(title)));
  const [role, detail] = choice.split(/:(.*)/), name = nameOf(title);
  const entry = { setpoints: `${detail}:${name}`, cyclic: `${name}:${detail}` }[role] ?? name;
  if (role) roles.set(role, [...(roles.get(role) ?? []), entry]);
  fields.columns.value = [...roles].filter(([, entries]) => entries.length).map(([role, entries]) => `${role}=${entries}`).join("; ");
  fields.columns.dispatchEvent(new Event("input", { bubbles: true }));
}

function menu(column, columns) {
  const measured = columns.filter((other) => other !== column && (other.role || other.read_as) === "observations");
  const choices = { "": `by its name${column.role ? "" : `: ${ROLES[column.read_as] ?? (column.read_as || "none")}`}`, ...ROLES };
  for (const { title } of measured) choices[`setpoints:${nameOf(title)}`] = `set-point of ${nameOf(title)}`;
  choices[column.role] ??= column.role;
  const select = element("select", "", { ariaLabel: `Role of ${column.title}`, oninput: (event) => event.stopPropagation() });
  select.append(...Object.entries(choices).map(([value, text]) => new Option(text, value, value === column.role, value === column.role)));
  select.onchange = () => setRole(column.title, select.value);
  return select;
}

export function showPreview({ columns = [], findings = [], problem = null }) {
  $("#roles").hidden = !columns.length;
  if (changed("roles", columns)) {
    const body = $("#roles tbody"), focused = [...body.querySelectorAll("select")].indexOf(document.activeElement);
    body.replaceChildren();
    for (const column of columns) {
      const row = body.insertRow();
      row.insertCell().append(column.title, element("small", column.first));
      row.insertCell().append(menu(column, columns));
    }
    body.querySelectorAll("select")[focused]?.focus();
  }
  $("#findings").replaceChildren(...findings.map((line) => element("li", withFields(line))));
  say($("#problem"), withFields(problem));
}

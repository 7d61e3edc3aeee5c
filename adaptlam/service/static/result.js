// What a finished job found: its verdict, its policy and its sources.

import { $, element, fillRows, say } from "./dom.js";
import { inTermsOfTheForm } from "./form.js";

const VERDICTS = {
  better: "Better: the policy should beat the logged controller.",
  worse: "Worse: the policy should do worse than the logged controller.",
  unclear: "Unclear: the policy cannot be told from the logged controller.",
  unknown: "Unknown: the policy cannot be judged against the logged controller.",
};
// Three digits, or more where two different returns would then look the same.
function numbers(values) {
  const shown = (digits) => values.map((value) => value?.toLocaleString("en", { maximumSignificantDigits: digits }) ?? "–");
  return [3, 4, 5].map(shown).find((texts) => new Set(texts).size === new Set(values).size) ?? shown(6);
}
const items = (texts) => texts.map((text) => element("li", inTermsOfTheForm(text)));

// Two decimals, or more where rounding would pass a mix off as 0 or 1.
export const weight = (lam) => lam.toFixed(lam % 1 && Number(lam.toFixed(2)) % 1 === 0 ? 4 : 2);

function showAssessment(found) {
  const over = found?.within_limit === false;
  say($("#verdict"), found && VERDICTS[found.verdict] + (over ? " It may break the cost limit." : ""));
  say($("#advice"), found && `Next: ${inTermsOfTheForm(found.advice)}`);
  $("#assessment").hidden = !found;
  if (!found) return;
  $("#verdict").className = over ? "worse" : found.verdict;
  const [logged, estimate, ...interval] = numbers([found.logged, found.estimate, ...found.interval]);
  const doubted = found.verdict === "unknown" && found.basis === "model";
  const rows = [
    [doubted ? "Policy, not to be relied on" : "Policy", ...(found.basis === "logs" ? ["–", "–"] : [estimate, interval.join(" to ")])],
    ["Logged controller", logged, ""],
  ];
  $("#cost").hidden = found.logged_cost === null;
  if (found.logged_cost !== null) numbers([found.cost, found.logged_cost]).forEach((cost, k) => rows[k].push(cost));
  fillRows($("#returns"), rows);
  $("#reasons").replaceChildren(...items(found.reasons));
}

function saved({ policy, comparison, source_names: names }) {
  const moved = comparison.find((row) => row.name === policy.candidate).schedule?.length > 1;
  const lam = `${moved ? "a schedule of λ with mean" : "λ\u00a0="}\u00a0${weight(policy.lambda)}`;
  const state = { plain: "", corrected: "corrected " }[policy.method] ?? `${policy.method}-prepared `;
  const shares = policy.shares.map((share, k) => `${Math.round(100 * share)}% ${names[k]}`).join(", ");
  const on = policy.lambda ? ` on the ${state}${shares ? `sources (${shares})` : "source"}` : "";
  return `The policy to download was trained with ${lam}${on}. It is the report's row “${policy.candidate}”.`;
}

export function showResult(result) {
  // A job from before assessments has none.
  showAssessment(result?.assessment);
  say($("#saved"), result?.policy && saved(result));
  $("#warnings").hidden = !result?.warnings.length;
  $("#warnings").replaceChildren(...items(result?.warnings ?? []));
  const sources = result?.predicted?.sources ?? [];
  $("#sources").hidden = sources.length < 2;
  fillRows($("#sources tbody"), sources.map((row) => [row.name, weight(row.weight), row.verdict]));
}

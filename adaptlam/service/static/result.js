// The chosen job's verdict.

const VERDICTS = {
  better: "Better: the policy should beat the logged controller.",
  worse: "Worse: the policy should do worse than the logged controller.",
  unclear: "Unclear: the policy cannot be told from the logged controller.",
  unknown: "Unknown: the policy cannot be judged against the logged controller.",
};
const number = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 3 }) ?? "–";
const node = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

export function showAssessment(found) {
  const part = (id) => document.getElementById(id);
  part("assessment").hidden = !found;
  if (!found) return;
  const over = found.within_limit === false;
  part("verdict").textContent = VERDICTS[found.verdict] + (over ? " It may break the cost limit." : "");
  part("verdict").className = over ? "worse" : found.verdict;
  part("advice").textContent = `Next: ${found.advice}`;
  const estimate = found.basis === "logs" ? ["–", "–"] : [number(found.estimate), found.interval.map(number).join(" to ")];
  const rows = [
    ["Policy", ...estimate, number(found.cost)],
    ["Logged controller", number(found.logged), "", number(found.logged_cost)],
  ];
  part("returns").replaceChildren();
  for (const cells of rows) part("returns").insertRow().append(...cells.map((text) => node("td", text)));
  part("reasons").replaceChildren(...found.reasons.map((text) => node("li", text)));
}

// What a finished job found: its verdict, its figures and its policy.

import { $, element, say } from "./dom.js";
import { withFields } from "./fields.js";

const items = (texts) => texts.map((text) => element("li", withFields(text)));

// Two decimals, or more where rounding would pass a mix off as 0 or 1.
export const weight = (lam) => lam.toFixed(lam % 1 && Number(lam.toFixed(2)) % 1 === 0 ? 4 : 2);

// The list and the card take their colour from here alike.
export const tone = (job) => (job.within_limit === false ? "worse" : job.verdict ?? job.state);

function table([headings, ...rows]) {
  const found = element("table", "");
  found.createTHead().insertRow().append(...headings.map((text) => element("th", text)));
  const body = found.createTBody();
  for (const cells of rows) body.insertRow().append(...cells.map((text) => element("td", text)));
  return found;
}

export function showResult(job, card) {
  say($("#verdict"), card?.headline);
  $("#verdict").className = tone(job);
  say($("#advice"), card?.advice && `Next: ${withFields(card.advice)}`);
  say($("#saved"), card?.saved);
  $("#figures").replaceChildren(...(card?.tables ?? []).map(table));
  for (const [list, lines] of [[$("#reasons"), card?.notes], [$("#warnings"), card?.warnings]]) {
    list.hidden = !lines?.length;
    list.replaceChildren(...items(lines ?? []));
  }
}

// An incident answers three questions: what changed, what it cost, and what was done.

const STATES = {
  open: ["Open", "bad"],
  recovered: ["Recovered", "good"],
  unrecovered: ["Error stayed higher", "warn"],
  superseded: ["Overtaken by the next", "quiet"],
};

function incidentCard(incident, status) {
  const [state, tone] = STATES[incident.state];
  const span = incident.end == null
    ? `since label ${number(incident.start)}`
    : `labels ${number(incident.start)} to ${number(incident.end)}`;
  return keyed(incident.id, el("article.card",
    el("div.title",
      el("h3", `Incident ${incident.id}`),
      el(`span.badge.${tone}`, state),
      el("span.quiet", present([span, moment(incident.time)]).join(" · "))),
    el("div.answers",
      el("div", el("h4", "What changed"), whatChanged(incident)),
      el("div", el("h4", "What it cost"), whatItCost(incident, errorFormat(status))),
      el("div", el("h4", "What Surefoot did"), whatWasDone(incident)))));
}

function whatChanged({ features, global_alarms }) {
  if (!features.length) {
    return el("p", "The error rose, and no feature was seen to move. Most likely the same inputs now lead to other labels.");
  }
  return [
    el("p", `${counted(features.length, "feature")} moved${global_alarms ? ", and the error rose" : ""}:`),
    el("ul", features.map((move) => el("li", el("b", move.feature), " ", moved(move)))),
  ];
}

function moved({ before, after, missing_before, missing_after, distance }) {
  const changes = present([
    before != null && after != null && number(before) !== number(after) && `median ${number(before)} → ${number(after)}`,
    Math.abs(missing_after - missing_before) >= 0.05 && `missing ${percent(missing_before)} → ${percent(missing_after)}`,
  ]);
  return changes.join(", ") || `has another mix of values: ${percent(distance)} of them shifted`;
}

function whatItCost({ error_before: before, error_peak: peak, error_after: after, state }, format) {
  if (peak == null) return el("p", "Not known: no label of the changed rows has been scored.");
  const most = Math.max(before, peak, after);
  const errors = [["Before", before], ["Peak", peak, "bad"], [state === "open" ? "Latest" : "After", after]];
  const verdict = peak > 1.1 * before
    ? `At its worst, ${(peak / before).toFixed(1)} times the error before.`
    : "The error hardly moved.";
  return [
    el("div.costs", errors.flatMap(([name, error, tone]) => [
      el("span.quiet", name), bar(error / most, tone), el("b", format(error))])),
    before > 0 && el("p", verdict),
  ];
}

function whatWasDone({ refits, searches, promotions, steps: notices, state }) {
  const deeds = present([
    refits && `made ${counted(refits, "refit")} of members that alarmed`,
    searches && `started ${counted(searches, "search", "searches")} for a better ensemble`,
    promotions && `promoted ${counted(promotions, "challenger")}`,
  ]);
  const idle = `Raised the alarm and ${state === "open" ? "goes" : "went"} on learning, with no extra refit or search.`;
  return [
    el("p", deeds.length ? sentence(new Intl.ListFormat("en-GB").format(deeds)) : idle),
    !promotions && notices.some((notice) => notice.kind === "dropped") && el("p", "No challenger beat the running ensemble."),
    el("details", el("summary", "Step by step"), steps(notices)),
  ];
}

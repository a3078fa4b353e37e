// Numbers, times and the engine's notices, in words.

// Each kind has its own sign, so that none depends on its colour.
const KINDS = {
  global_alarm: { name: "Global alarm", sign: "▲", tone: "bad", charted: true },
  input_alarm: { name: "Input alarm", sign: "◆", tone: "warn", charted: true },
  search: { name: "Search", sign: "○", tone: "busy", charted: true },
  promotion: { name: "Promotion", sign: "★", tone: "good", charted: true },
  rollback: { name: "Rollback", sign: "↺", tone: "warn", charted: true },
  member_alarm: { name: "Member alarm", sign: "△", tone: "warn" },
  refit: { name: "Refit", sign: "↻", tone: "busy" },
  challenger: { name: "Challenger on trial", sign: "◐", tone: "busy" },
  dropped: { name: "Challenger dropped", sign: "–", tone: "quiet" },
  freeze: { name: "Promotions frozen", sign: "■", tone: "warn" },
  unfreeze: { name: "Promotions unfrozen", sign: "□", tone: "busy" },
  refused: { name: "Command refused", sign: "×", tone: "bad" },
};

function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e12 || (size && size < 1e-4)) return value.toExponential(2);
  const whole = size >= 100 || Number.isInteger(value);
  return value.toLocaleString("en", whole ? { maximumFractionDigits: 0 } : { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
}

const percent = (share) => (share == null ? "–" : `${number(Number((100 * share).toPrecision(12)))}%`);
const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${text.endsWith(".") ? "" : "."}`;
const errorFormat = (status) => (status.task === "regression" ? number : percent);
const errorName = (status) => (status.task === "regression" ? "RMSE" : "Share of wrong answers");

function duration(seconds) {
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([s]) => seconds >= 2 * s) ?? [1, "second"];
  return counted(Math.max(0, Math.round(seconds / size)), unit);
}

// In UTC, as Surefoot reads a time that names no zone.
function moment(seconds) {
  const text = seconds == null ? null : new Date(seconds * 1000).toJSON();
  return text && text.replace("T", " ").replace(/\.\d+Z/, " UTC");
}

const sign = ({ sign, tone }) => el(`span.sign.${tone}`, sign);

function steps(notices) {
  return el("ol.steps", notices.map((notice) => el("li",
    sign(KINDS[notice.kind]),
    el("span", `${KINDS[notice.kind].name} `, notice.detail && el("small", notice.detail)),
    el("small", `at ${number(notice.events_learned)}`))));
}

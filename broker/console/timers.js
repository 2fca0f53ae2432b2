// The page of what is set to happen: messages that wait for their time, and injected faults.

import { call } from "./api.js";
import { confirm } from "./dialog.js";
import { plain } from "./dom.js";
import { RETRY_PREFIX } from "./names.js";
import { button, empty, heading, laneName, row, section, table } from "./parts.js";
import { count, duration, number } from "./words.js";

/** @type {AsyncPage} */
export async function timersPage() {
  /** @type {[Timers, { faults: Fault[] }]} */
  const [timers, { faults }] = await Promise.all([call("GET", "/timers"), call("GET", "/faults")]);
  return [
    heading(
      "Timers and faults",
      `${count(timers.pending, "pending message")}, ${count(faults.length, "fault")}.`,
    ),
    section("Pending timers", timerTable(timers)),
    section("Faults", faultTable(faults), faults.length > 0 && button("Clear faults", clearFaults)),
  ];
}

/** @param {Timers} timers */
function timerTable({ pending, timers }) {
  if (pending === 0) {
    return empty(
      "No message is waiting",
      "Delayed messages, retries and open transactions wait here. To see one:",
      "graymq send Orders later --property TIMER_DELAY_SEC=60",
    );
  }
  const rows = timers.map(({ id, topic, half, mark, due_in_millis }) =>
    row(
      `${id}`,
      plain("span.whole", duration(due_in_millis)),
      half ? "Transaction check" : topic.startsWith(RETRY_PREFIX) ? "Retry" : "Delivery",
      plain("span.name", topic),
      mark ? laneName(mark.lane) : plain("span.muted", "none"),
      plain("span.id", id),
    ),
  );
  return [
    table(["Due in", "What", "Topic", "Mark", "Message id"], rows),
    pending > timers.length &&
      plain("p.paging.muted", `These are the soonest of ${number(pending)}.`),
  ];
}

/** @param {Fault[]} faults */
function faultTable(faults) {
  if (faults.length === 0)
    return empty(
      "No fault is set",
      "Make sends, pulls or route requests fail, to see how clients cope:",
      "graymq fault --help",
    );
  const rows = faults.map(({ requests, topic, effect, times }) =>
    row(
      `${requests} ${topic}`,
      requests,
      plain("span.name", topic ?? "Every topic"),
      effectText(effect),
      times ? count(times, "more time") : "Until cleared",
    ),
  );
  return table(["Requests", "Topic", "Effect", "Lasts"], rows);
}

/** @param {Fault["effect"]} effect */
function effectText(effect) {
  if (effect === "disconnect") return "Disconnects";
  return "code" in effect
    ? `Answers code ${effect.code}`
    : `Delays by ${number(effect.delay_millis)} ms`;
}

function clearFaults() {
  confirm({
    title: "Clear every fault",
    text: "Requests are served as usual again.",
    verb: "Clear",
    async run() {
      await call("DELETE", "/faults");
      return "The faults are cleared.";
    },
  });
}

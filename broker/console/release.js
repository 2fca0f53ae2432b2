// A group's release: its state, the figures of both sides, and its history.

import { plain } from "./dom.js";
import { button, empty, laneName, row, section, table } from "./parts.js";
import { abort, clear, finish, start, weigh } from "./release-commands.js";
import { dateTime, duration, number, weightText } from "./words.js";

/** @type {[title: string, text: (side: Side) => string][]} */
const FIGURES = [
  ["Members", (side) => number(side.members)],
  ["Delivered", (side) => number(side.delivered)],
  ["Consumed", (side) => number(side.consumed)],
  ["Failed", (side) => number(side.failed)],
  ["Failure rate", (side) => `${number(100 * side.failure_rate)}%`],
  ["Dead letters", (side) => number(side.dead_letters)],
  ["Handed over", (side) => number(side.handed_over)],
  ["Lag", (side) => number(side.lag)],
  ["Oldest unconsumed", (side) => (side.lag > 0 ? duration(side.lag_millis) : "–")],
];

/**
 * @param {Group} group
 * @param {Release | undefined} release
 */
export function releaseSection({ group, broadcasting }, release) {
  if (broadcasting) return false;
  if (release?.state === "open") {
    return section(
      "Release",
      plain("div.stack", releaseSummary(release), release.check && sides(release.check)),
      button("Set weight", () => weigh(release)),
      button("Abort", () => abort(release)),
      button("Finish", () => finish(release), { style: "primary" }),
    );
  }
  const hasEnded = release !== undefined && release.state !== "cleared";
  return section(
    "Release",
    hasEnded
      ? plain("div.card.padded", releaseSummary(release))
      : empty(
          "No release is open",
          "Start one before you deploy the canary, to give it a share of real traffic.",
        ),
    hasEnded && button("Clear", () => clear(release)),
    button("Start a release", () => start(group), { style: "primary" }),
  );
}

/**
 * A release's state in a sentence, and its paused members.
 * @param {Release | undefined} release
 */
export function releaseSummary(release) {
  if (!release || release.state === "cleared") return false;
  const lane = laneName(release.lane);
  const states = {
    open: ["A release is open. The weight of ", lane, " is ", plain("strong", weightText(release))],
    aborted: ["The last release was aborted, so a canary in ", lane, " is paused"],
    finished: ["The last release has finished, so ", lane, " now means stable"],
  };
  const paused = release.paused.map(({ client_id, reason }) =>
    plain("p.muted", plain("code", client_id), ` is paused, as ${reason}.`),
  );
  return [plain("p", states[release.state], "."), paused];
}

/** @param {Check} check */
function sides({ stable, canary }) {
  return table(
    ["At this weight", "Stable", "Canary"],
    FIGURES.map(([title, text]) => row(title, title, text(stable), text(canary))),
  );
}

/** @param {Release | undefined} release */
export function historySection(release) {
  if (!release) return false;
  const rows = release.history.map(({ time_millis, command, detail }) =>
    row(`${time_millis} ${command}`, dateTime(time_millis), plain("code", command), detail),
  );
  return section("Release history", table(["Time", "Command", "Detail"], rows.reverse()));
}

// How a group stands. An open release has the server's verdict. Plain lanes have none, so they are
// judged here, from the doctor's findings and the recent readings.

import { plain } from "./dom.js";
import { canariesOf } from "./names.js";
import { withCommands } from "./parts.js";
import { historyOf } from "./readings.js";
import { count, sentence, waitText } from "./words.js";

/** Clients commit every 5 s, so the lag rises and falls within this many readings. */
const COMMIT_READINGS = 5;
/** How many readings show which way the lag goes, and whether messages still fail. */
const TREND_READINGS = 2 * COMMIT_READINGS;

/** From the most pressing to the least, which is the order that groups are listed in. */
export const LEVELS = /** @type {const} */ (["bad", "warn", "unknown", "good", "idle"]);
const LABELS = {
  bad: "Needs attention",
  warn: "Worth a look",
  unknown: "No verdict yet",
  good: "Canary is healthy",
  idle: "No canary",
};

const VERDICTS = /** @type {const} */ ({
  healthy: { level: "good", label: LABELS.good },
  unhealthy: { level: "bad", label: "Canary is unhealthy" },
  too_early: { level: "unknown", label: "Too early to tell" },
});

/** @typedef {(typeof LEVELS)[number]} Level */
/** @typedef {{ level: Level, problem: string, advice: string }} Concern */
/** @typedef {{ level: Level, label?: string, concerns: Concern[] }} Health */

/**
 * The group's release, which may have ended.
 * @param {string} group
 * @param {Snapshot} snapshot
 */
export function releaseOf(group, { releases }) {
  return releases.find((each) => each.group === group);
}

/**
 * The server's verdict with its reasons, if the release is open.
 * @param {Release | undefined} release
 * @param {Snapshot} snapshot
 * @returns {Health | undefined}
 */
export function releaseHealth(release, { isOutdated }) {
  if (release?.state !== "open") return undefined;
  if (isOutdated || !release.check) return { level: "unknown", concerns: [] };
  const { level, label } = VERDICTS[release.check.verdict];
  const concerns = release.check.reasons.map((reason) => ({
    level,
    problem: sentence(reason),
    advice: "",
  }));
  return { level, label, concerns };
}

/**
 * The canary lanes that no release steers.
 * @param {Group} group
 * @param {Release | undefined} release
 */
export function plainCanariesOf(group, release) {
  const released = release?.state === "cleared" ? undefined : release?.lane;
  return canariesOf(group).filter(({ lane }) => lane !== released);
}

/**
 * @param {Group} group
 * @param {Snapshot} snapshot
 * @returns {Health}
 */
export function healthOf(group, snapshot) {
  const { findings, unreachable, isOutdated } = snapshot;
  if (isOutdated) return { level: "unknown", concerns: [] };
  const concerns = findings
    .filter((finding) => (finding.group ?? group.group) === group.group)
    .map(concernOf);
  const release = releaseOf(group.group, snapshot);
  const canaries = plainCanariesOf(group, release);
  concerns.push(...canaries.flatMap((lane) => warnings(group, lane)));
  if (canaries.length > 0 && unreachable.length > 0) {
    concerns.push({
      level: "warn",
      problem: `Nothing is known of its messages on ${unreachable.join(", ")}.`,
      advice: "It cannot be promoted or rolled back until every broker answers.",
    });
  }
  const judged = releaseHealth(release, snapshot);
  if (judged) return { ...judged, concerns: [...judged.concerns, ...concerns] };
  if (concerns[0]) return { level: concerns[0].level, concerns };
  if (canaries.length === 0) return { level: "idle", concerns };
  const isTooEarly = canaries.some((lane) => needsMoreReadings(historyOf(group, lane)));
  return { level: isTooEarly ? "unknown" : "good", concerns };
}

/**
 * @param {Finding} finding
 * @returns {Concern}
 */
export function concernOf({ problem, advice }) {
  return { level: "bad", problem: sentence(problem), advice: sentence(advice) };
}

/**
 * Whether the lane has had lag or failures, and it is too early to say if they grow.
 * @param {import("./readings.js").History} history
 */
function needsMoreReadings({ lags, retries, deadLetters }) {
  const figures = [...lags, ...retries, ...deadLetters];
  return lags.length < TREND_READINGS && figures.some((figure) => figure > 0);
}

/**
 * @param {Group} group
 * @param {Lane} lane
 */
function warnings(group, lane) {
  /** @type {Concern[]} */
  const found = [];
  /** @type {(problem: string, advice: string) => unknown} */
  const warn = (problem, advice) =>
    found.push({ level: "warn", problem: `Lane ${lane.lane} ${problem}.`, advice });
  const wait = lane.topics.find((topic) => topic.waits_for)?.waits_for;
  if (lane.members.length === 0) {
    warn(wait ? `waits for ${waitText(wait)}` : "has no member", "Start the canary, or roll back.");
    return found;
  }
  const { lags, retries, deadLetters } = historyOf(group, lane);
  if (wait) {
    warn(`waits for ${waitText(wait)}`, "Its messages are kept meanwhile.");
  } else if (isStalled(lags) || hasGrown(lags)) {
    warn("is not catching up", "Check the canary's log, or roll back.");
  }
  if (lane.waiting_retries > 0) {
    warn(
      `has ${count(lane.waiting_retries, "failed message")} waiting for a retry`,
      "Check the canary's log before promoting.",
    );
  } else if (rise(retries.slice(-TREND_READINGS)) > 0) {
    warn(
      "has just failed messages, which were retried",
      "Check the canary's log before promoting.",
    );
  }
  if (rise(deadLetters) > 0) {
    warn(
      `has just sent ${count(rise(deadLetters), "message")} to the dead letter queue`,
      "Check the canary's log, or roll back.",
    );
  }
  if (lane.differences.length > 0) {
    warn(
      `subscribes differently from normal on ${count(lane.differences.length, "topic")}`,
      "If that is meant, stop the old build before promoting.",
    );
  }
  return found;
}

/** @param {number[]} lags */
function isStalled(lags) {
  const recent = lags.slice(-TREND_READINGS);
  return recent.length === TREND_READINGS && recent.every((lag, i) => lag >= (recent[i - 1] ?? 1));
}

/**
 * Whether the lag, even just after a commit, is above all readings of an earlier commit interval.
 * @param {number[]} lags
 */
function hasGrown(lags) {
  const lowest = Math.min(...lags.slice(-COMMIT_READINGS));
  for (let start = 0; start + TREND_READINGS <= lags.length; start++) {
    if (Math.max(...lags.slice(start, start + COMMIT_READINGS)) < lowest) return true;
  }
  return false;
}

/** @param {number[]} totals */
function rise(totals) {
  return (totals.at(-1) ?? 0) - (totals[0] ?? 0);
}

/** @param {Health} health */
export function verdict({ level, label = LABELS[level] }) {
  return plain(`span.verdict.${level}`, label);
}

/** @param {{ concerns: Concern[] }} health */
export function concernList({ concerns }) {
  const items = concerns.map(({ level, problem, advice }) =>
    plain(`li.${level}`, plain("strong", problem), " ", withCommands(advice)),
  );
  return items.length > 0 && plain("ul.concerns", items);
}

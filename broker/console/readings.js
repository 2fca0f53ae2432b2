// Reads the broker's state, and remembers each lane's recent rates, lag and failures.

import { call } from "./api.js";
import { DEAD_LETTER_PREFIX, RETRY_PREFIX } from "./names.js";
import { gatewayFor } from "./server.js";

/** How many readings a lane's history holds. */
export const HISTORY_LENGTH = 60;
/** Readings that are closer together, as after a click, would make the rates jump. */
const MIN_INTERVAL_MILLIS = 800;

/**
 * A lane's readings, oldest first. Totals count from the broker's start.
 * @typedef {object} History
 * @property {number[]} rates
 * @property {number[]} lags
 * @property {number[]} retries Totals.
 * @property {number[]} deadLetters Totals.
 * @property {number} delivered The latest total.
 */

/** @type {History} */
const NO_HISTORY = { rates: [], lags: [], retries: [], deadLetters: [], delivered: 0 };

/** @type {Map<string, History>} */
let histories = new Map();
/** @type {number | undefined} */
let lastUptime;

/**
 * @param {string | null} groupOrTopic
 * @param {string | null} lane
 */
function keyOf(groupOrTopic, lane) {
  return `${groupOrTopic} ${lane}`;
}

/**
 * @param {Group} group
 * @param {Lane} lane
 * @returns {History}
 */
export function historyOf({ group }, { lane }) {
  return histories.get(keyOf(group, lane)) ?? NO_HISTORY;
}

/** @returns {Promise<Snapshot>} */
export async function read() {
  // This answer also tells whether the server is a gateway, which has no topics or releases.
  /** @type {Policy} */
  const policy = await call("GET", "/policy");
  /** @type {[{ groups: Group[], unreachable?: string[] }, Diagnosis, { topics: Topic[] }, Traffic, { releases: Release[] }]} */
  const [{ groups, unreachable = [] }, diagnosis, { topics }, traffic, { releases }] =
    await Promise.all([
      call("GET", "/groups"),
      call("GET", "/doctor"),
      gatewayFor ? { topics: [] } : call("GET", "/topics"),
      call("GET", "/traffic"),
      gatewayFor ? { releases: [] } : call("GET", "/releases"),
    ]);
  remember(groups, traffic);
  const findings = [...diagnosis.findings, ...(diagnosis.gateway ?? [])];
  return { groups, findings, policy, topics, releases, unreachable, isOutdated: false };
}

/**
 * @param {Group[]} groups
 * @param {Traffic} traffic
 */
function remember(groups, { uptime_millis: uptime, stored, delivered }) {
  const elapsed = uptime - (lastUptime ?? Infinity);
  if (elapsed >= 0 && elapsed < MIN_INTERVAL_MILLIS) return;
  // The counters start again with the broker.
  const before = elapsed < 0 ? new Map() : histories;
  histories = new Map();
  lastUptime = uptime;

  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const { group, lane, messages } of delivered) {
    totals.set(keyOf(group, lane), (totals.get(keyOf(group, lane)) ?? 0) + messages);
  }
  const storedIn = new Map(stored.map((each) => [keyOf(each.topic, each.lane), each.messages]));
  for (const { group, lanes } of groups) {
    for (const { lane, owed } of lanes) {
      const total = totals.get(keyOf(group, lane)) ?? 0;
      /** @type {History} */
      const old = before.get(keyOf(group, lane)) ?? NO_HISTORY;
      const rate = (Math.max(0, total - old.delivered) * 1000) / elapsed;
      histories.set(keyOf(group, lane), {
        rates: old === NO_HISTORY ? [] : append(old.rates, rate),
        lags: append(old.lags, owed),
        retries: append(old.retries, storedIn.get(keyOf(RETRY_PREFIX + group, lane))),
        deadLetters: append(old.deadLetters, storedIn.get(keyOf(DEAD_LETTER_PREFIX + group, lane))),
        delivered: total,
      });
    }
  }
}

/** @param {number[]} readings */
function append(readings, reading = 0) {
  return [...readings, reading].slice(-HISTORY_LENGTH);
}

// The first page: every group, those that need attention first.

import { element, plain } from "./dom.js";
import { concernList, concernOf, healthOf, LEVELS, releaseOf, verdict } from "./health.js";
import { laneTiles } from "./lanes.js";
import { canariesOf } from "./names.js";
import { address, empty, heading, link } from "./parts.js";
import { releaseSummary } from "./release.js";
import { gatewayFor, groupWord } from "./server.js";
import { capitalized, count } from "./words.js";

/** @type {Page} */
export function overviewPage(snapshot) {
  if (snapshot.groups.length === 0 && gatewayFor) {
    return [
      heading(`${capitalized(groupWord)}s`, `The lanes in front of ${gatewayFor}.`),
      otherFindings(snapshot),
      empty(
        `No ${groupWord} is read through this gateway yet`,
        "Point a consumer at its normal port.",
      ),
    ];
  }
  if (snapshot.groups.length === 0) {
    return [
      heading("Groups", "Each consumer group, with its lanes."),
      empty(
        "No consumer group has connected yet",
        "Point a consumer at the name server, or try a stand-in:",
        "graymq consume Orders --group Billing",
      ),
    ];
  }
  const groups = snapshot.groups
    .map((group) => ({ group, health: healthOf(group, snapshot) }))
    .sort((a, b) => LEVELS.indexOf(a.health.level) - LEVELS.indexOf(b.health.level));
  const cards = groups.map(({ group, health }) =>
    element(
      "article.card",
      { "data-key": group.group, "aria-label": group.group },
      plain(
        "header",
        plain("h2", link(address("group", { name: group.group }), group.group)),
        verdict(health),
      ),
      releaseSummary(releaseOf(group.group, snapshot)),
      concernList(health),
      laneTiles(group),
    ),
  );
  const healths = groups.map(({ health }) => health);
  return [headline(snapshot, healths), plain("div.stack", otherFindings(snapshot), cards)];
}

/**
 * The findings that no group's card shows, such as a client that a gateway has refused.
 * @param {Snapshot} snapshot
 */
function otherFindings({ groups, findings }) {
  const names = new Set(groups.map(({ group }) => group));
  const others = findings.filter(({ group }) =>
    group === null ? names.size === 0 : !names.has(group),
  );
  return (
    others.length > 0 && plain("div.card.padded", concernList({ concerns: others.map(concernOf) }))
  );
}

/**
 * @param {Snapshot} snapshot
 * @param {import("./health.js").Health[]} healths
 */
function headline({ groups, findings, policy, unreachable }, healths) {
  const troubled = healths.filter(({ concerns }) =>
    concerns.some(({ level }) => level === "bad" || level === "warn"),
  ).length;
  const canaries = groups.flatMap(canariesOf).length;
  const facts = `${count(groups.length, groupWord)}, ${count(canaries, "canary lane")}, ${count(findings.length, "finding")} from the doctor.`;
  if (troubled > 0) return heading(`${count(troubled, groupWord)} to look at`, facts);
  if (unreachable.length > 0 || healths.some(({ level }) => level === "unknown"))
    return heading("No verdict yet", facts);
  if (!policy.switched_on)
    return heading("Lanes are switched off", [
      facts,
      " Every client is normal until ",
      plain("code", "graymq gray switch on"),
      ".",
    ]);
  if (canaries > 0) return heading("Every canary is healthy", facts);
  const how = gatewayFor
    ? "a lane's port"
    : "the gray name server port, or open a group and flag a client";
  return heading("No canary is running", `${facts} Start one on ${how}.`);
}

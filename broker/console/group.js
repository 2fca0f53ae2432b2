// One group's page, from which its release is steered.

import { plain } from "./dom.js";
import { flow } from "./flow.js";
import { concernList, healthOf, plainCanariesOf, releaseOf, verdict } from "./health.js";
import { flag, promote, rollBack, setPercentage, unflag } from "./lane-commands.js";
import { laneTiles } from "./lanes.js";
import { canariesOf, GRAY, NORMAL, RETRY_PREFIX } from "./names.js";
import { button, empty, heading, laneName, link, row, section, table } from "./parts.js";
import { historySection, releaseSection } from "./release.js";
import { gatewayFor, groupWord, topicWord } from "./server.js";
import { capitalized, ruleText } from "./words.js";

/** @type {Page} */
export function groupPage(snapshot, query) {
  const name = query.get("name") ?? "";
  const group = snapshot.groups.find((each) => each.group === name);
  const kind = gatewayFor ? `${gatewayFor} ${groupWord}` : "Consumer group";
  if (!group) {
    return [
      heading(name, kind),
      empty(`There is no such ${groupWord}`, [
        "It appears when a member connects. ",
        link("#groups", `See all ${groupWord}s`),
      ]),
    ];
  }
  const health = healthOf(group, snapshot);
  const release = releaseOf(name, snapshot);
  /** @param {Lane} lane */
  const actions = (lane) =>
    plainCanariesOf(group, release).includes(lane) && [
      button("Roll back", () => rollBack(name, lane), { subject: lane.lane }),
      button("Promote", () => promote(name, lane), { style: "primary", subject: lane.lane }),
    ];
  const flags = snapshot.policy.flags.filter((each) => (each.group ?? name) === name);
  return [
    heading(name, group.broadcasting ? "Broadcasting consumer group" : kind, verdict(health)),
    plain("div.card.padded", concernList(health), laneTiles(group, actions)),
    gatewayFor
      ? rules(group, snapshot.policy)
      : [
          releaseSection(group, release),
          section("Topics, queues and lanes", flow(group, snapshot)),
          section("Subscriptions", subscriptions(group)),
        ],
    section(
      "Members",
      members(group),
      !gatewayFor && button("Flag a client", () => flag(name, "", GRAY)),
    ),
    flags.length > 0 && section("Flags", flagTable(flags)),
    historySection(release),
  ];
}

/**
 * A gateway does not know which topics a group reads, so this lists all of its rules.
 * @param {Group} group
 * @param {Policy} policy
 */
function rules(group, policy) {
  const rows = policy.rules.map((rule) =>
    row(
      `${rule.topic} ${rule.lane}`,
      plain("span.name", rule.topic),
      laneName(rule.lane),
      ruleText(rule),
      button("Set percentage", () => setPercentage(rule.topic, rule.lane, rule), {
        style: "quiet",
        subject: `${rule.topic}, ${rule.lane}`,
      }),
    ),
  );
  return section(
    "Rules of this gateway",
    rows.length > 0
      ? table([capitalized(topicWord), "Lane", "Marks", "Action"], rows)
      : empty("There is no rule", "Only a header or a sender's port marks a message."),
    button("Add a rule", () => setPercentage(undefined, canariesOf(group)[0]?.lane ?? GRAY)),
  );
}

/** @param {Group} group */
function subscriptions({ lanes }) {
  const subscribed = lanes
    .flatMap((lane) => lane.members)
    .flatMap((member) => Object.keys(member.subscriptions));
  const differing = lanes.flatMap((lane) => lane.differences).map(({ topic }) => topic);
  const topics = [...new Set([...subscribed, ...differing])]
    .filter((topic) => !topic.startsWith(RETRY_PREFIX))
    .sort();
  if (topics.length === 0)
    return empty("Nobody subscribes", "Each lane's table appears when its first member connects.");
  const rows = topics.map((topic) =>
    row(topic, plain("span.name", topic), ...lanes.map((lane) => subscription(lane, topic))),
  );
  return table(["Topic", ...lanes.map(({ lane }) => laneName(lane))], rows);
}

/**
 * A lane's filters on a topic: more than one if its members disagree.
 * @param {Lane} lane
 * @param {string} topic
 */
function subscription({ members, differences }, topic) {
  const entries = members.flatMap((member) => Object.entries(member.subscriptions));
  const filters = new Set(entries.filter(([name]) => name === topic).map(([, filter]) => filter));
  const difference = differences.find((each) => each.topic === topic);
  return plain(
    "div.filters",
    filters.size > 0
      ? [...filters].map((filter) => plain("code", filter))
      : plain("span.muted", "none"),
    difference && plain("mark", difference.change),
  );
}

/** @param {Group} group */
function members(group) {
  const canary = canariesOf(group)[0]?.lane ?? GRAY;
  const rows = group.lanes.flatMap(({ lane, members }) =>
    members.map(({ client_id, address, language, protocol, changing_lane }) =>
      row(
        `${client_id} ${address}`,
        plain("span.id", client_id),
        [laneName(lane), changing_lane && plain("span.muted", " joining")],
        plain("span.muted", address),
        plain("span.muted", protocol === "grpc" ? `${language} (gRPC)` : language),
        ...(gatewayFor
          ? []
          : [
              button(
                "Change lane",
                () => flag(group.group, client_id, lane === NORMAL ? canary : NORMAL),
                { style: "quiet", subject: client_id },
              ),
            ]),
      ),
    ),
  );
  const titles = ["Client", "Lane", "Address", "Language"];
  if (gatewayFor)
    return rows.length > 0
      ? table(titles, rows)
      : empty("No member is connected", "Start a consumer.");
  if (rows.length === 0)
    return empty(
      "No member is connected",
      "Start a consumer, or a stand-in:",
      `graymq consume TOPIC --group ${group.group}`,
    );
  return table([...titles, "Action"], rows);
}

/** @param {Flag[]} flags */
function flagTable(flags) {
  const rows = flags.map((each) =>
    row(
      `${each.group} ${each.client}`,
      plain("span.id", each.client),
      laneName(each.lane),
      each.group ? `This ${groupWord}` : `Every ${groupWord}`,
      button("Remove", () => unflag(each), { style: "quiet", subject: each.client }),
    ),
  );
  return table(["Client id or pattern", "Lane", "Holds for", "Action"], rows);
}

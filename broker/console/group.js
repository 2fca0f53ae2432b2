// One group's page, from which its release is steered.

import { plain } from "./dom.js";
import { flow } from "./flow.js";
import { concernList, healthOf, verdict } from "./health.js";
import { laneTiles } from "./lanes.js";
import { canariesOf, GRAY, NORMAL, RETRY_PREFIX } from "./names.js";
import { button, empty, heading, laneName, link, row, section, table } from "./parts.js";
import { flag, promote, rollBack, unflag } from "./release.js";

/** @type {Page} */
export function groupPage(snapshot, query) {
  const name = query.get("name") ?? "";
  const group = snapshot.groups.find((each) => each.group === name);
  if (!group) {
    return [
      heading(name, "Consumer group"),
      empty("There is no such group", [
        "It appears when a member connects. ",
        link("#groups", "See all groups"),
      ]),
    ];
  }
  const health = healthOf(group, snapshot);
  /** @param {Lane} lane */
  const actions = (lane) =>
    lane.lane !== NORMAL && [
      button("Roll back", () => rollBack(name, lane), { subject: lane.lane }),
      button("Promote", () => promote(name, lane), { style: "primary", subject: lane.lane }),
    ];
  const flags = snapshot.policy.flags.filter((each) => (each.group ?? name) === name);
  return [
    heading(
      name,
      group.broadcasting ? "Broadcasting consumer group" : "Consumer group",
      verdict(health),
    ),
    plain("div.card.padded", concernList(health), laneTiles(group, actions)),
    section("Topics, queues and lanes", flow(group, snapshot)),
    section("Subscriptions", subscriptions(group)),
    section(
      "Members",
      members(group),
      button("Flag a client", () => flag(name, "", GRAY)),
    ),
    flags.length > 0 && section("Flags", flagTable(flags)),
  ];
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
        button(
          "Change lane",
          () => flag(group.group, client_id, lane === NORMAL ? canary : NORMAL),
          { style: "quiet", subject: client_id },
        ),
      ),
    ),
  );
  if (rows.length === 0)
    return empty(
      "No member is connected",
      "Start a consumer, or a stand-in:",
      `graymq consume TOPIC --group ${group.group}`,
    );
  return table(["Client", "Lane", "Address", "Language", "Action"], rows);
}

/** @param {Flag[]} flags */
function flagTable(flags) {
  const rows = flags.map((each) =>
    row(
      `${each.group} ${each.client}`,
      plain("span.id", each.client),
      laneName(each.lane),
      each.group ? "This group" : "Every group",
      button("Remove", () => unflag(each), { style: "quiet", subject: each.client }),
    ),
  );
  return table(["Client id or pattern", "Lane", "Holds for", "Action"], rows);
}

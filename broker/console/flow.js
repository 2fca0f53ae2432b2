// Draws how each topic of a group branches into its lanes, and the lag of each lane in each queue.

import { element, plain } from "./dom.js";
import { canariesOf, GRAY, NORMAL, RETRY_PREFIX } from "./names.js";
import { address, button, empty, hue, laneName, link } from "./parts.js";
import { forgetTopic, setPercentage } from "./lane-commands.js";
import { count, number, ruleText, waitText } from "./words.js";

/**
 * @param {Group} group
 * @param {Snapshot} snapshot
 */
export function flow(group, snapshot) {
  // Every push consumer has a retry topic, which is worth drawing only when something is in it.
  const shown = group.lanes
    .flatMap((lane) => lane.topics)
    .filter(({ topic, owed }) => owed > 0 || !topic.startsWith(RETRY_PREFIX));
  const names = [...new Set(shown.map(({ topic }) => topic))].sort();
  if (names.length === 0) return empty("The group reads no topic", "Start one of its consumers.");
  return plain(
    "div.card.flows",
    names.map((name) => topicFlow(name, group, snapshot)),
  );
}

/**
 * @param {string} name
 * @param {Group} group
 * @param {Snapshot} snapshot
 */
function topicFlow(name, group, { topics, policy }) {
  const topic = topics.find((each) => each.topic === name);
  const rules = policy.rules.filter((rule) => rule.topic === name);
  const canaries = canariesOf(group).map(({ lane }) => lane);
  const steerable = new Set([
    ...(canaries.length > 0 ? canaries : [GRAY]),
    ...rules.map(({ lane }) => lane),
  ]);
  const controls = [...steerable].map((lane) => {
    const rule = rules.find((each) => each.lane === lane);
    return plain(
      "p.rule",
      plain("span.muted", rule ? `Marks ${ruleText(rule)} ${lane}` : `No rule for ${lane}`),
      button("Set percentage", () => setPercentage(name, lane, rule), {
        style: "quiet",
        subject: `${name}, ${lane}`,
      }),
    );
  });
  const forgetting = plain(
    "p.rule",
    plain("span.muted", "No member subscribes"),
    button("Forget", () => forgetTopic(group.group, name), { style: "quiet", subject: name }),
  );
  const branches = group.lanes.map(({ lane, topics: read }) =>
    branch(
      lane,
      read.find((each) => each.topic === name),
      topic,
    ),
  );
  return element(
    "div.flow",
    { "data-key": name },
    plain(
      "div.source",
      plain("h3", link(address("messages", { topic: name }), name)),
      !name.startsWith(RETRY_PREFIX) && (isDropped(name, group) ? forgetting : controls),
    ),
    plain("ul.branches", branches),
  );
}

/**
 * Whether normal's running build has stopped reading a topic, and no lane has taken it up. A member
 * that picks its own queues names no topic, and may read any.
 * @param {string} name
 * @param {Group} group
 */
function isDropped(name, group) {
  const members = group.lanes.find(({ lane }) => lane === NORMAL)?.members ?? [];
  const named = members.map(({ subscriptions }) => Object.keys(subscriptions));
  return (
    members.length > 0 &&
    named.every((topics) => topics.length > 0 && !topics.includes(name)) &&
    canariesOf(group).every(({ topics }) => topics.every(({ topic }) => topic !== name))
  );
}

/**
 * @param {string} lane
 * @param {LaneTopic | undefined} read
 * @param {Topic | undefined} topic
 */
function branch(lane, read, topic) {
  const state = read
    ? [`lag ${number(read.owed)}`, read.waits_for && `; waits for ${waitText(read.waits_for)}`]
    : "does not read it";
  return element(
    `li.${hue(lane)}${read ? "" : ".unread"}`,
    { "data-key": lane },
    plain(
      "div.queues",
      read?.queues.map((queue) => queueBox(queue, topic)),
    ),
    plain("div.end", laneName(lane), plain("span.muted", state)),
  );
}

/**
 * @param {Queue} queue
 * @param {Topic | undefined} topic
 */
function queueBox({ broker, queue, offset, end, owed }, topic) {
  const name = `${broker ? `${broker} ` : ""}q${queue}${topic && isGray(queue, topic) ? " gray" : ""}`;
  const title = `Queue ${queue} has a lag of ${count(owed, "message")}. The lane is at offset ${offset ?? "none"} of ${end}.`;
  return element(
    owed > 0 ? "span.queue.lagging" : "span.queue",
    { title },
    plain("small", name),
    number(owed),
  );
}

/**
 * Gray queues are the topic's last, then its first, and so on inwards.
 * @param {number} queue
 * @param {Topic} topic
 */
function isGray(queue, { queues, gray_queues }) {
  return (
    gray_queues > 0 &&
    (queue < Math.floor(gray_queues / 2) || queue >= queues - Math.ceil(gray_queues / 2))
  );
}

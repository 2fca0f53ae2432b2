// The steps of a release, each behind a confirmation.

import { call, queryOf, route } from "./api.js";
import { confirm } from "./dialog.js";
import { element, plain } from "./dom.js";
import { hue, input } from "./parts.js";
import { count, ruleText } from "./words.js";

/**
 * @param {string} group
 * @param {string} client
 * @param {string} lane
 */
export function flag(group, client, lane) {
  confirm({
    title: "Flag a client",
    text: `It changes lane in group ${group} without a restart, which takes a few seconds. In a pattern, * stands for any text.`,
    fields: [
      input("Client id or pattern", "client", { value: client, required: true }),
      input("Lane", "lane", { value: lane, required: true }),
    ],
    verb: "Flag",
    async run({ client = "", lane = "" }) {
      await call("PUT", "/flags", { client: client.trim(), lane: lane.trim(), group });
      return `${client} is flagged ${lane}.`;
    },
  });
}

/** @param {Flag} flag */
export function unflag({ client, group }) {
  confirm({
    title: "Remove the flag",
    text: `${client} goes back to the lane that it asks for itself.`,
    verb: "Remove",
    async run() {
      await call("DELETE", `/flags?${queryOf({ client, group })}`);
      return `The flag of ${client} is removed.`;
    },
  });
}

/**
 * @param {string} topic
 * @param {string} lane
 * @param {Rule} [rule] What the topic has for that lane now.
 */
export function setPercentage(topic, lane, rule) {
  confirm({
    title: `Mark a share of ${topic} ${lane}`,
    text: [
      "This holds for every group that reads the topic. A key keeps its lane as the share grows, and 0 removes the rule.",
      rule && ` It replaces the rule "${ruleText(rule)}".`,
    ],
    fields: input("Percentage of keys", "percent", {
      type: "number",
      min: 0,
      max: 100,
      value: rule?.percent ?? 10,
      required: true,
    }),
    verb: "Set",
    async run(fields) {
      const percent = Number(fields.percent);
      const path = route`/topics/${topic}/rules/${lane}`;
      if (percent > 0) await call("PUT", path, { percent });
      else if (rule) await call("DELETE", path);
      return `${topic} marks ${percent}% of keys ${lane}.`;
    },
  });
}

/**
 * @param {string} group
 * @param {Lane} lane
 */
export function promote(group, { lane, owed: lagAtFirst }) {
  let most = lagAtFirst;
  confirm({
    title: `Promote ${lane} in ${group}`,
    text: "This waits up to a minute for the lane to drain, then turns its members normal without a restart. Until then, cancelling changes nothing.",
    watch({ groups }) {
      const { owed = 0, waiting_retries = 0 } =
        groups.find((each) => each.group === group)?.lanes.find((each) => each.lane === lane) ?? {};
      const retries =
        waiting_retries > 0 &&
        `, with ${count(waiting_retries, "failed message")} waiting for a retry`;
      most = Math.max(most, owed);
      return plain(
        "label",
        owed > 0 ? `${count(owed, "message")} left to drain` : "The lane has drained",
        retries,
        element(`progress.${hue(lane)}`, { max: 1, value: most > 0 ? 1 - owed / most : 1 }),
      );
    },
    fields: plain(
      "label.check",
      element("input", { type: "checkbox", name: "force" }),
      "Force: neither wait nor compare subscriptions",
    ),
    verb: "Promote",
    async run({ force }, signal) {
      /** @type {{ promoted: string[], lane_ended: boolean, undrained: number }} */
      const { promoted, lane_ended, undrained } = await call(
        "POST",
        route`/groups/${group}/lanes/${lane}/promote`,
        { force: Boolean(force) },
        signal,
      );
      const ending = lane_ended ? `Lane ${lane} has ended.` : `Lane ${lane} goes on.`;
      const left = undrained > 0 ? ` It still had a lag of ${count(undrained, "message")}.` : "";
      return `Promoted ${count(promoted.length, "client")}. ${ending}${left} Redeploy on the normal port, or a restart may be ${lane} again.`;
    },
  });
}

/**
 * @param {string} group
 * @param {Lane} lane
 */
export function rollBack(group, { lane }) {
  confirm({
    title: `Roll back ${lane} in ${group}`,
    text: "The lane ends now, and normal takes over what it left unread. Stop the canary first.",
    verb: "Roll back",
    style: "danger",
    async run() {
      /** @type {{ handed_over: number, skipped: { topic: string }[] }} */
      const { handed_over, skipped } = await call(
        "POST",
        route`/groups/${group}/lanes/${lane}/rollback`,
      );
      const lost =
        skipped.length > 0
          ? ` Its subscriptions skip some of those in ${skipped.map(({ topic }) => topic).join(", ")}.`
          : "";
      return `Lane ${lane} has ended, and normal takes over ${count(handed_over, "message")}.${lost}`;
    },
  });
}

/**
 * @param {string} group
 * @param {string} topic
 */
export function forgetTopic(group, topic) {
  confirm({
    title: `Forget ${topic} in ${group}`,
    text: "This drops the group's offsets on the topic, and so its backlog there. The messages stay for other groups. A build that subscribes again starts as a new group does.",
    verb: "Forget",
    style: "danger",
    async run() {
      /** @type {{ skipped: number }} */
      const { skipped } = await call("DELETE", route`/groups/${group}/topics/${topic}`);
      return `${group} has forgotten ${topic}, and skipped ${count(skipped, "unconsumed message")}.`;
    },
  });
}

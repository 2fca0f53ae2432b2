// The commands of plain lanes, each behind a confirmation.

import { call, queryOf, route } from "./api.js";
import { confirm } from "./dialog.js";
import { element, patch, plain } from "./dom.js";
import { hue, input, withCommands } from "./parts.js";
import { gatewayFor, groupWord, topicWord } from "./server.js";
import { capitalized, count, ruleText, sentence } from "./words.js";

/** How long a promotion waits for its lane to drain. */
const DRAIN_SECONDS = 60;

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
    text: `This removes the flag of ${client} in ${group ? `${groupWord} ${group}` : `every ${groupWord}`}. Other flags stay, and a client without one goes back to the lane that it asks for itself.`,
    verb: "Remove",
    async run() {
      await call("DELETE", `/flags?${queryOf({ client, group, exact: "true" })}`);
      return `The flag of ${client} is removed.`;
    },
  });
}

/**
 * @param {string | undefined} topic The dialog asks for one that is not given.
 * @param {string} lane
 * @param {Rule} [rule] What the topic has for that lane now.
 */
export function setPercentage(topic, lane, rule) {
  confirm({
    title: `Mark a share of ${topic ?? "messages"} ${lane}`,
    text: `This holds for every ${groupWord} that reads the ${topicWord}. A key keeps its lane as the share grows, and 0 removes the rule.`,
    watch({ policy }) {
      const present = policy.rules.find((each) => each.topic === topic && each.lane === lane);
      return present && `It replaces the rule "${ruleText(present)}".`;
    },
    fields: [
      !topic && input(capitalized(topicWord), "topic", { required: true }),
      input("Percentage of keys", "percent", {
        type: "number",
        min: 0,
        max: 100,
        value: rule?.percent ?? 10,
        required: true,
      }),
    ],
    verb: "Set",
    async run(fields) {
      const percent = Number(fields.percent);
      const name = topic ?? fields.topic?.trim() ?? "";
      const path = route`/topics/${name}/rules/${lane}`;
      if (percent > 0) await call("PUT", path, { percent });
      else await call("DELETE", path);
      return `${name} marks ${percent}% of keys ${lane}.`;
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
    watch({ groups, unreachable, isOutdated }) {
      if (isOutdated) return plain("p.warning", "The lane's lag is unknown until graymq answers.");
      if (unreachable.length > 0)
        return plain("p.warning", `The lane's lag on ${unreachable.join(", ")} is unknown.`);
      const lanes = groups.find((each) => each.group === group)?.lanes;
      const status = lanes?.find((each) => each.lane === lane);
      if (!status) return "The lane has ended.";
      const { owed, waiting_retries } = status;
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
      gatewayFor ? "Force: do not wait" : "Force: neither wait nor compare subscriptions",
    ),
    verb: "Promote",
    // The server changes nothing while it waits, and stops waiting when the request is aborted.
    canCancel: ({ force }) => !force,
    async run({ force }, signal) {
      /** @type {{ promoted: string[], lane_ended: boolean, undrained: number }} */
      const { promoted, lane_ended, undrained } = await call(
        "POST",
        route`/groups/${group}/lanes/${lane}/promote`,
        { force: Boolean(force), timeout_seconds: DRAIN_SECONDS },
        { signal, waitSeconds: DRAIN_SECONDS },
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
  const path = route`/groups/${group}/lanes/${lane}/rollback`;
  const preview = plain("div.stack");
  /** @type {Map<string, string>} */
  let shown = new Map();

  /** Shows the warnings that hold now, and returns whether one has a new subject. */
  async function showWarnings() {
    const warnings = await rollbackWarnings(path);
    const isNews = [...warnings.keys()].some((subject) => !shown.has(subject));
    shown = warnings;
    patch(
      preview,
      [...warnings.values()].map((text) => plain("p.warning", withCommands(text))),
    );
    return isNews;
  }

  showWarnings();
  confirm({
    title: `Roll back ${lane} in ${group}`,
    text: "The lane ends now, and normal takes over what it left unread. Stop the canary first.",
    fields: preview,
    verb: "Roll back",
    style: "danger",
    async run() {
      if (await showWarnings())
        throw new Error("nothing has changed yet; read the warning, then roll back again");
      /** @type {RollbackReport} */
      const { handed_over, skipped } = await call("POST", path);
      const lost = skipped.reduce((sum, { messages }) => sum + messages, 0);
      const topics = skipped.map(({ topic }) => topic).join(", ");
      const loss = lost > 0 ? ` It skips ${count(lost, "other message")} in ${topics}.` : "";
      return `Lane ${lane} has ended, and normal takes over ${count(handed_over - lost, "message")}.${loss}`;
    },
  });
}

/**
 * What a rollback would skip, by topic. If the server cannot tell, that is the one warning.
 * @param {string} path
 */
async function rollbackWarnings(path) {
  /** @type {Map<string, string>} */
  const warnings = new Map();
  try {
    /** @type {RollbackReport} */
    const { skipped } = await call("GET", path);
    for (const { topic, messages, normal_filter } of skipped) {
      const reason =
        normal_filter === null ? "it does not read that topic" : `its filter is "${normal_filter}"`;
      warnings.set(
        topic,
        `Normal will skip ${count(messages, "message")} in ${topic}, as ${reason}.`,
      );
    }
  } catch (error) {
    warnings.set("", `It is not known which messages normal will skip. ${sentence(error)}`);
  }
  return warnings;
}

/**
 * @param {string} group
 * @param {string} topic
 */
export function forgetTopic(group, topic) {
  confirm({
    title: `Forget ${topic} in ${group}`,
    text: "This drops the group's offsets on the topic, and so its lag there. The messages stay for other groups. A build that subscribes again starts as a new group does.",
    verb: "Forget",
    style: "danger",
    async run() {
      /** @type {{ skipped: number }} */
      const { skipped } = await call("DELETE", route`/groups/${group}/topics/${topic}`);
      return `${group} has forgotten ${topic}, and skipped ${count(skipped, "unconsumed message")}.`;
    },
  });
}

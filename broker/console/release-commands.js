// The commands of a release, each behind a confirmation.

import { call, route } from "./api.js";
import { confirm } from "./dialog.js";
import { element, plain } from "./dom.js";
import { concernList, releaseHealth, releaseOf, verdict } from "./health.js";
import { GRAY } from "./names.js";
import { input } from "./parts.js";
import { count, weightText } from "./words.js";

/**
 * @param {string} group
 * @param {string} command
 * @param {object} [body]
 * @returns {Promise<ReleaseChange>}
 */
function send(group, command, body) {
  return call("POST", route`/groups/${group}/release/${command}`, body);
}

/** @param {string | number} value */
function weightInput(value) {
  return input("Weight: a percentage of the keys, or auto", "weight", { value, required: true });
}

/** @param {string} group */
export function start(group) {
  confirm({
    title: `Start a release of ${group}`,
    text: "What the members subscribe to now counts as stable. Deploy the canary afterwards. Other groups are not affected.",
    fields: [weightInput(0), input("The canary's lane", "lane", { value: GRAY, required: true })],
    verb: "Start",
    async run({ weight, lane = "" }) {
      const release = await send(group, "start", { weight, lane: lane.trim() });
      return `The release of ${group} is open, at a weight of ${weightText(release)}.`;
    },
  });
}

/** @param {Release} release */
export function weigh({ group, weight, auto }) {
  confirm({
    title: `Set the canary's weight in ${group}`,
    text: "It applies to messages that are stored from now on, and the verdict starts again. With auto, it rises with the canary's share of the members.",
    fields: weightInput(auto ? "auto" : weight),
    verb: "Set",
    async run(fields) {
      const release = await send(group, "weight", { weight: fields.weight });
      return `The canary's weight is ${weightText(release)}.`;
    },
  });
}

/** @param {Release} release */
export function abort({ group }) {
  confirm({
    title: `Abort the release of ${group}`,
    text: "The canary is paused at once, even while it runs, and stable takes over its backlog. Stable skips the messages that only the canary subscribes to.",
    verb: "Abort",
    style: "danger",
    async run() {
      return `The release is aborted. ${backlogText(await send(group, "abort"))}`;
    },
  });
}

/** @param {Release} release */
export function finish({ group }) {
  confirm({
    title: `Finish the release of ${group}`,
    text: "The canary becomes stable. Members with other subscriptions are paused, and the messages that only they subscribe to are skipped.",
    watch(snapshot) {
      const health = releaseHealth(releaseOf(group, snapshot), snapshot);
      return health && plain("div.stack", plain("p", verdict(health)), concernList(health));
    },
    fields: plain(
      "label.check",
      element("input", { type: "checkbox", name: "force" }),
      "Force: finish without a healthy verdict",
    ),
    verb: "Finish",
    async run({ force }) {
      const change = await send(group, "finish", { force: Boolean(force) });
      return `The release has finished. ${backlogText(change)}`;
    },
  });
}

/** @param {Release} release */
export function clear({ group }) {
  confirm({
    title: `Clear the release of ${group}`,
    text: "The group has plain lanes again, and keeps the history. Stop its paused members first.",
    verb: "Clear",
    async run() {
      await send(group, "clear");
      return `${group} has plain lanes again.`;
    },
  });
}

/** @param {ReleaseChange} change */
function backlogText({ handed_over, skipped }) {
  const lost = skipped.reduce((sum, { messages }) => sum + messages, 0);
  const topics = skipped.map(({ topic }) => topic).join(", ");
  const loss = lost > 0 ? ` Its filters skip ${count(lost, "message")} in ${topics}.` : "";
  return `Stable takes over a backlog of ${count(handed_over, "message")}.${loss}`;
}

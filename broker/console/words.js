// Puts the API's numbers and codes into words.

import { RETRY_PREFIX } from "./names.js";

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number} millis */
export function duration(millis) {
  const seconds = Math.ceil(millis / 1000);
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return minutes > 0 ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

/**
 * The local time, as `2025-01-31 23:59:59`.
 * @param {number} millis
 */
export function dateTime(millis) {
  return new Date(millis).toLocaleString("sv");
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Makes a sentence of a cause, which the server writes as a clause.
 * @param {unknown} cause
 */
export function sentence(cause) {
  const text = cause instanceof Error ? cause.message : String(cause);
  return capitalized(text) + (text.endsWith(".") ? "" : ".");
}

/** @param {Rule} rule */
export function ruleText({ percent, where }) {
  return where === undefined ? `${percent}% of keys` : `where ${where}`;
}

/** @param {Release} release */
export function weightText({ weight, auto }) {
  return auto ? `auto, now ${weight}%` : `${weight}%`;
}

/** @param {Wait} wait */
export function waitText({ kind, seconds_left, holder }) {
  const texts = {
    subscriber: "a member that subscribes",
    grace_period: `a member, for ${seconds_left} s of grace`,
    strict_member: "a member, as the lane is strict",
    normal_member: "a member, or a normal one to take over",
    matching_subscription: "a member or a rollback, as normal subscribes differently",
    other_topics: "the lane's other topics to end",
    normal_to_finish: "normal to finish earlier marks",
    unlock: `${holder} to unlock, then the merge`,
    merge: "the merge into normal",
  };
  return textOf(texts, kind);
}

/** @param {Mark} mark */
export function markerText({ source }) {
  const texts = {
    property: "its own property",
    sender: "its sender's lane",
    rule: "a rule of its topic",
    queue: "the gray queue that it was sent to",
  };
  return textOf(texts, source);
}

/** @param {Reason} reason */
export function reasonText({ kind, start, end, copy_offset }) {
  const texts = {
    unmarked: "it has no mark",
    no_claim: "its lane did not claim the topic in this group when normal came to it",
    in_range:
      end === null
        ? `its lane has claimed this queue since offset ${start}`
        : `its lane claimed this queue from offset ${start} up to ${end}`,
    copied: `its lane ended without consuming it, so normal has a copy at offset ${copy_offset}`,
    is_copy: "it is the copy of a message that an ended lane left unread",
    others_copy: "it is a copy that only another group sees",
    broadcast: "the group broadcasts, and its lane is present",
  };
  return textOf(texts, kind);
}

/**
 * A consumer commits a message that it has failed too, so a failure is told first.
 * @param {Explanation} record
 * @param {Explanation} [next] The message's next record.
 */
export function fateText({ broker, delivery, failed }, next) {
  const { filter, passes_filter, committed } = delivery;
  if (failed === "dead_letter") return "That lane failed to consume it, and it is a dead letter.";
  if (failed === "retry_waits") return "That lane failed to consume it, and it waits for a retry.";
  if (next && next.broker === broker && next.queue.topic.startsWith(RETRY_PREFIX))
    return "That lane failed to consume it, and it was retried.";
  if (passes_filter === false) return `That lane's filter "${filter}" skips it.`;
  if (committed) return "That lane has committed it.";
  return filter === null
    ? "That lane does not subscribe to the topic."
    : "That lane has not committed it yet.";
}

/**
 * @param {Record<string, string>} texts
 * @param {string} kind
 */
function textOf(texts, kind) {
  return texts[kind] ?? kind.replaceAll("_", " ");
}

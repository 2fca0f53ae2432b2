// The page of messages that groups gave up on, from which they can be sent again.

import { call, find, route } from "./api.js";
import { browse } from "./browse.js";
import { confirm } from "./dialog.js";
import { element } from "./dom.js";
import { DEAD_LETTER_PREFIX, RETRY_PREFIX, TOPIC_NAME } from "./names.js";
import { button, empty, heading, select } from "./parts.js";
import { dateTime } from "./words.js";

/** What earlier deliveries left on a message. On a copy, these would delay or misdirect it. */
const DELIVERY_PROPERTIES = new Set([
  "DELAY",
  "REAL_TOPIC",
  "REAL_QID",
  "TIMER_DELAY_SEC",
  "TIMER_DELAY_MS",
  "TIMER_DELIVER_MS",
  "TIMER_OUT_MS",
  "TRAN_MSG",
  "PGROUP",
  "TRANSACTION_CHECK_TIMES",
  "POP_CK",
  "1ST_POP_TIME",
  "RECONSUME_TIME",
  "MAX_RECONSUME_TIMES",
  "CONSUME_START_TIME",
  "MIN_OFFSET",
  "MAX_OFFSET",
]);

/** @type {AsyncPage} */
export async function deadLettersPage({ topics: all }, query) {
  const topics = all
    .map(({ topic }) => topic)
    .filter((topic) => topic.startsWith(DEAD_LETTER_PREFIX));
  const head = heading("Dead letters", "Messages that a group gave up on after its last retry.");
  const none = empty(
    "There are no dead letters",
    "When a consumer fails a message for the last time, you can resend it from here.",
  );
  if (topics.length === 0) return [head, none];
  const list = await browse(query, {
    page: "dead-letters",
    topics,
    readers: (topic) => [groupOf(topic)],
    whenEmpty: () => none,
    action: async (topic, message) => [
      button("Resend", () => resend(groupOf(topic), message), {
        style: "quiet",
        subject: message.id,
      }),
      await resentNote(groupOf(topic), message),
    ],
  });
  return [head, list];
}

/** @param {string} deadLetterTopic */
function groupOf(deadLetterTopic) {
  return deadLetterTopic.slice(DEAD_LETTER_PREFIX.length);
}

/**
 * The id of a dead letter's copies. It is made from the dead letter's offset id, so that any tab
 * can find them later. The prefix keeps it from being read as an offset id.
 * @param {Message} deadLetter
 */
function copyId({ offset_id }) {
  return `FF${offset_id}`;
}

/**
 * The copies of a dead letter that were sent to a topic, without their retries.
 * @param {string} topic
 * @param {Message} deadLetter
 */
async function copiesIn(topic, deadLetter) {
  /** @type {MessagePage | undefined} */
  const found = await find(route`/topics/${topic}/messages?id=${copyId(deadLetter)}`);
  return found?.messages.filter((message) => message.reconsume_times === 0) ?? [];
}

/**
 * Where a dead letter can be resent, each with who gets it there.
 * @param {string} group
 * @param {Message} deadLetter
 */
function targetsOf(group, { properties }) {
  const firstTopic = properties.RETRY_TOPIC;
  /** @type {[string, string][]} */
  const targets = [[RETRY_PREFIX + group, `Only group ${group}, through its retry topic`]];
  if (firstTopic && TOPIC_NAME.test(firstTopic))
    targets.push([firstTopic, `Every group that reads ${firstTopic}`]);
  return targets;
}

/**
 * @param {string} group
 * @param {Message} deadLetter
 */
async function resentNote(group, deadLetter) {
  const lines = [];
  for (const [topic] of targetsOf(group, deadLetter)) {
    for (const { store_time } of await copiesIn(topic, deadLetter))
      lines.push(`To ${topic} at ${dateTime(store_time)}`);
  }
  const text = lines.length > 1 ? `Resent ${lines.length} times` : "Resent";
  return lines.length > 0 && element("mark", { title: lines.join("\n") }, text);
}

/**
 * @param {string} group
 * @param {Message} deadLetter
 */
function resend(group, deadLetter) {
  const { body, body_base64, compression, mark, properties } = deadLetter;
  confirm({
    title: "Resend the dead letter",
    text: [
      "A copy is sent under a new id, with the same body, tag, keys and properties. ",
      mark ? `It is marked ${mark.lane} again.` : "It stays unmarked, whatever the topic's rules.",
      " The dead letter stays. Orderly, POP and Lite consumers need it sent to its first topic.",
    ],
    fields: select("Send to", "topic", targetsOf(group, deadLetter)),
    verb: "Resend",
    async run({ topic = "" }) {
      if (compression)
        throw new Error(
          `its body is compressed with ${compression}, so only a client can resend it`,
        );
      // A client gives a retried message the topic that RETRY_TOPIC names.
      const isRetry = topic !== properties.RETRY_TOPIC;
      const kept = Object.entries(properties).filter(
        ([name, value]) =>
          value && !DELIVERY_PROPERTIES.has(name) && (name !== "RETRY_TOPIC" || isRetry),
      );
      const id = copyId(deadLetter);
      const copy = {
        body,
        body_base64,
        // A retry topic takes the mark from the properties, and any other from the sender's lane.
        ...(mark ? { lane: mark.lane } : { unmarked: true }),
        properties: { ...Object.fromEntries(kept), UNIQ_KEY: id },
      };
      const deadBefore = await copiesIn(DEAD_LETTER_PREFIX + group, deadLetter);
      await call("POST", route`/topics/${topic}/messages`, copy);
      const deadAfter = await copiesIn(DEAD_LETTER_PREFIX + group, deadLetter);
      if (deadAfter.length > deadBefore.length)
        throw new Error(
          "the copy is a dead letter again, as an orderly group takes no retries; send it to its first topic",
        );
      return `Resent to ${topic} as ${id}.`;
    },
  });
}

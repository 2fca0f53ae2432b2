// The page that browses any topic, and sends test messages.

import { call, route } from "./api.js";
import { browse, chosenTopic } from "./browse.js";
import { confirm } from "./dialog.js";
import { element, plain } from "./dom.js";
import { NORMAL } from "./names.js";
import { address, button, empty, heading, input } from "./parts.js";
import { duration } from "./words.js";

/** @type {AsyncPage} */
export async function messagesPage({ topics: all, groups }, query) {
  /** @param {Topic} topic */
  const isUsers = ({ topic, system }) => !system && !topic.startsWith("%");
  const topics = [...all.filter(isUsers), ...all.filter((topic) => !isUsers(topic))].map(
    ({ topic }) => topic,
  );
  const isBare = !query.has("topic") && !all.some(isUsers);
  const send = () => sendMessage(isBare ? "" : chosenTopic(query, topics));
  const head = heading(
    "Messages",
    "Newest first. Browsing consumes nothing.",
    button("Send a message", send, { style: "primary" }),
  );
  if (isBare)
    return [head, empty("There is no topic yet", "Send a message, which creates its topic.")];
  const list = await browse(query, {
    page: "messages",
    topics,
    readers: (name) =>
      groups
        .filter(({ lanes }) =>
          lanes.some((lane) => lane.topics.some(({ topic }) => topic === name)),
        )
        .map(({ group }) => group),
    whenEmpty: (topic) => empty(`${topic} has no messages`, "Send one to see which lane gets it."),
  });
  return [head, list];
}

/** @param {string} topic */
function sendMessage(topic) {
  confirm({
    title: "Send a message",
    text: "It takes the way of any producer's message, so consumers get it and the topic's rules apply.",
    fields: [
      input("Topic", "topic", { value: topic, required: true }),
      plain("label", "Body", element("textarea", { name: "body", rows: 4, required: true })),
      plain(
        "div.beside",
        input("Tag", "tag"),
        input("Keys", "keys"),
        input("Sender's lane", "lane", { value: NORMAL, required: true }),
      ),
      plain(
        "label",
        "Properties, one NAME=value on each line",
        element("textarea", { name: "properties", rows: 2, spellcheck: "false" }),
      ),
      input("Delay in seconds", "delay", { type: "number", min: 0 }),
    ],
    verb: "Send",
    async run({ topic = "", body, tag = "", keys = "", lane = "", properties = "", delay }) {
      const seconds = Number(delay);
      const lines = properties.split("\n").filter((line) => line.trim());
      if (seconds > 0) lines.push(`TIMER_DELAY_SEC=${seconds}`);
      const message = {
        body,
        tag: tag.trim() || null,
        keys: keys.split(" ").filter(Boolean),
        lane: lane.trim(),
        properties: parseProperties(lines),
      };
      /** @type {{ id: string, queue: number }} */
      const { id, queue } = await call("POST", route`/topics/${topic.trim()}/messages`, message);
      location.hash = address("messages", { topic: topic.trim() });
      const wait = seconds > 0 ? ` It arrives in ${duration(seconds * 1000)}.` : "";
      return `Sent ${id} to queue ${queue}.${wait}`;
    },
  });
}

/** @param {string[]} lines */
function parseProperties(lines) {
  /** @type {Map<string, string>} */
  const properties = new Map();
  for (const [i, line] of lines.entries()) {
    const equals = line.indexOf("=");
    if (equals < 0) throw new Error(`property ${i + 1} has no "="; write it as NAME=value`);
    const name = line.slice(0, equals).trim();
    if (properties.has(name)) throw new Error(`the property ${name} is given twice`);
    properties.set(name, line.slice(equals + 1).trim());
  }
  return Object.fromEntries(properties);
}

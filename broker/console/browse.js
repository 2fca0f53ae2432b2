// A page of a topic's messages, newest first, with the form that searches them.

import { find, queryOf, route } from "./api.js";
import { events } from "./dialog.js";
import { element, plain } from "./dom.js";
import { showMessage } from "./message.js";
import {
  address,
  button,
  empty,
  form,
  input,
  laneName,
  link,
  row,
  select,
  table,
} from "./parts.js";
import { dateTime } from "./words.js";

const PAGE_MESSAGES = "25";
const EXCERPT_CHARACTERS = 120;

/**
 * @typedef {object} Browsing
 * @property {string} page The page that shows it.
 * @property {string[]} topics Those to choose from.
 * @property {(topic: string) => string[]} readers The groups that read a topic.
 * @property {(topic: string) => Child} whenEmpty
 * @property {(topic: string, message: Message) => Promise<Child>} [action]
 */

/**
 * The topic that the address names, or else the first.
 * @param {URLSearchParams} query
 * @param {string[]} topics
 */
export function chosenTopic(query, topics) {
  return query.get("topic") ?? topics[0] ?? "";
}

/**
 * @param {URLSearchParams} query
 * @param {Browsing} browsing
 * @returns {Promise<Child>}
 */
export async function browse(query, { page, topics, readers, whenEmpty, action }) {
  const topic = chosenTopic(query, topics);
  const [key, id, from] = ["key", "id", "from"].map((name) => query.get(name));
  /** @type {MessagePage | undefined} */
  const found = await find(
    route`/topics/${topic}/messages?` +
      queryOf({ key, id, from, newest_first: "true", limit: PAGE_MESSAGES }),
  );
  const { messages, next } = found ?? { messages: [], next: null };
  const actions = await Promise.all(messages.map((message) => action?.(topic, message)));

  /** @param {Record<string, string>} fields */
  const search = (fields) => {
    const wanted = address(page, {
      topic: fields.topic,
      key: fields.key?.trim(),
      id: fields.id?.trim(),
    });
    if (location.hash === wanted) events.dispatchEvent(new Event("changed"));
    else location.hash = wanted;
  };
  const rows = messages.map((message, i) =>
    row(
      message.offset_id,
      plain("span.muted.whole", dateTime(message.store_time)),
      message.mark ? laneName(message.mark.lane) : plain("span.muted", "none"),
      excerpt(message.tag ?? ""),
      excerpt(message.keys.join(" ")),
      message.body === null ? plain("span.muted", "binary") : excerpt(message.body, "body"),
      plain(
        "div.actions",
        button("Details", () => showMessage(message, readers(topic)), {
          style: "quiet",
          subject: message.id,
        }),
        actions[i],
      ),
    ),
  );
  const nothing = () => {
    if (!found) return empty(`There is no topic ${topic}`, "Choose another one above.");
    if (key || id)
      return plain(
        "p.empty",
        "No message of this topic has that key or id. Both must match in full.",
      );
    return from ? plain("p.empty", "There are no older messages.") : whenEmpty(topic);
  };
  const topicChoice = select(
    "Topic",
    "topic",
    [...new Set([...topics, topic])].map((name) => [name, name]),
    topic,
  );
  const searchForm = form(
    "form.search",
    search,
    topicChoice,
    input("Key", "key", { value: key }),
    input("Message id", "id", { value: id }),
    element("button", { type: "submit" }, "Search"),
  );
  // Choosing a topic searches it, so that the form never names one topic above another's messages.
  Reflect.set(topicChoice, "onchange", (/** @type {Event} */ event) =>
    /** @type {HTMLSelectElement} */ (event.target).form?.requestSubmit(),
  );
  return [
    searchForm,
    rows.length > 0 ? table(["Stored", "Mark", "Tag", "Keys", "Body", "Action"], rows) : nothing(),
    paging(page, topic, query, next),
  ];
}

/**
 * The API pages in one direction, so the address keeps in `newer` where the newer pages started.
 * @param {string} page
 * @param {string} topic
 * @param {URLSearchParams} query
 * @param {MessagePage["next"]} next
 */
function paging(page, topic, query, next) {
  const from = query.get("from");
  const starts = from ? [...(query.get("newer")?.split(" ") ?? []), from] : [];
  /** @param {string[]} starts Those of the wanted page and of all newer ones but the newest. */
  const addressOf = (starts) =>
    address(page, {
      topic,
      key: query.get("key"),
      id: query.get("id"),
      from: starts.at(-1),
      newer: starts.slice(0, -1).join(" "),
    });
  return plain(
    "p.paging",
    from && [link(addressOf([]), "Newest"), link(addressOf(starts.slice(0, -1)), "Newer")],
    next !== null && link(addressOf([...starts, String(next)]), "Older"),
  );
}

/**
 * @param {string} text
 * @param {"body"} [kind]
 */
function excerpt(text, kind) {
  const start = text.slice(0, EXCERPT_CHARACTERS);
  return element(kind ? `span.excerpt.${kind}` : "span.excerpt", { title: start }, start);
}

// One message in full, and why each group sent it where it did.

import { find, route } from "./api.js";
import { show } from "./dialog.js";
import { element, patch, plain } from "./dom.js";
import { button, laneName } from "./parts.js";
import { count, fateText, markerText, reasonText, sentence } from "./words.js";

/** A browser takes seconds to lay out the largest bodies. */
const MAX_BODY_CHARACTERS = 100_000;

/**
 * @param {Message} message
 * @param {string[]} groups Those to explain it for.
 */
export function showMessage(message, groups) {
  const { id, broker, queue, offset, mark, properties } = message;
  const why = plain(
    "div.stack",
    groups.length === 0 && plain("p.muted", "No group reads this topic."),
  );
  const dialog = show(
    "Message",
    plain(
      "div.stack",
      element(
        "div.stack",
        { tabindex: -1, autofocus: true },
        facts([
          ["Id", id],
          ["Place", `${broker ? `${broker}, ` : ""}queue ${queue}, offset ${offset}`],
          ["Mark", mark ? [laneName(mark.lane), ` by ${markerText(mark)}`] : "none"],
        ]),
      ),
      body(message),
      plain("h3", "Why did it go there?"),
      why,
      plain("h3", "Properties"),
      facts(Object.entries(properties)),
      plain(
        "div.actions",
        button("Close", () => dialog.close()),
      ),
    ),
  );
  if (groups.length > 0)
    Promise.all(groups.map((group) => explain(group, id))).then((all) => patch(why, all));
}

/** @param {[string, Child][]} pairs */
function facts(pairs) {
  return plain(
    "dl.facts",
    pairs.map(([name, value]) => [plain("dt", name), plain("dd", value)]),
  );
}

/** @param {Message} message */
function body({ body, body_base64, compression }) {
  const text = body ?? body_base64 ?? "";
  const hidden = text.length - MAX_BODY_CHARACTERS;
  return [
    plain(
      "h3",
      body === null
        ? `Body, in Base64${compression ? ` and compressed with ${compression}` : ""}`
        : "Body",
    ),
    plain("pre", text.slice(0, MAX_BODY_CHARACTERS)),
    hidden > 0 &&
      plain("p.muted", `${count(hidden, "more character")}; graymq peek prints them all.`),
  ];
}

/**
 * @param {string} group
 * @param {string} id
 */
async function explain(group, id) {
  try {
    /** @type {{ records: Explanation[] } | undefined} */
    const found = await find(route`/groups/${group}/messages/${id}`);
    if (!found) return plain("p.muted", `${group} has no record of it.`);
    return found.records.map((record, i) => {
      const { queue, delivery } = record;
      const { lane, reason } = delivery;
      return plain(
        "p",
        plain("strong", group),
        ` sends it from ${queue.topic} to `,
        lane ? laneName(lane) : "no lane",
        `, as ${reasonText(reason)}. `,
        lane && fateText(record, found.records[i + 1]),
      );
    });
  } catch (error) {
    return plain("p.refusal", sentence(error));
  }
}

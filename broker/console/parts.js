// The small pieces that pages share.

import { queryOf } from "./api.js";
import { element, plain } from "./dom.js";
import { GRAY, NORMAL } from "./names.js";

/** How many hues the style sheet has for lanes beside normal and gray. */
const OTHER_HUES = 4;
const MAX_NARROW_COLUMNS = 3;

/**
 * The class that gives an element a lane's hue, which is the same on every page.
 * @param {string} lane
 */
export function hue(lane) {
  if (lane === NORMAL || lane === GRAY) return `hue-${lane}`;
  return `hue-${[...lane].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % OTHER_HUES}`;
}

/**
 * The server puts commands between backticks.
 * @param {string} text
 */
export function withCommands(text) {
  return text.split("`").map((part, i) => (i % 2 === 1 ? plain("code", part) : part));
}

/** @param {string} lane */
export function laneName(lane) {
  return plain(`span.lane-name.${hue(lane)}`, lane);
}

/**
 * @param {string} page
 * @param {Record<string, string | null | undefined>} query
 */
export function address(page, query) {
  return `#${page}?${queryOf(query)}`;
}

/**
 * @param {string} href
 * @param {Child} text
 */
export function link(href, text) {
  return element("a", { href, "data-key": typeof text === "string" && text }, text);
}

/**
 * @param {string} text
 * @param {() => void} onclick
 * @param {{ style?: "primary" | "danger" | "quiet", subject?: string }} [options] `subject` tells
 *   a screen reader which of several such buttons this is.
 */
export function button(text, onclick, { style, subject } = {}) {
  const attributes = {
    type: "button",
    onclick,
    "aria-label": subject && `${text}: ${subject}`,
    "data-key": text,
  };
  return element(style ? `button.${style}` : "button", attributes, text);
}

/**
 * @param {string} title
 * @param {Child} summary
 * @param {Child[]} actions
 */
export function heading(title, summary, ...actions) {
  return plain(
    "header.heading",
    plain("div", plain("h1", title), plain("p.muted", summary)),
    plain("div.actions", actions),
  );
}

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child[]} actions
 */
export function section(title, content, ...actions) {
  const head = plain("header", plain("h2", title), plain("div.actions", actions));
  return element("section", { "aria-label": title, "data-key": title }, head, content);
}

/**
 * In a narrow window, each row of a table with many columns wraps, and its cells carry their titles.
 * @param {Child[]} titles
 * @param {Element[]} rows
 */
export function table(titles, rows) {
  const wraps = titles.length > MAX_NARROW_COLUMNS && titles.every((t) => typeof t === "string");
  for (const { children } of wraps ? rows : []) {
    titles.forEach((title, i) => children[i]?.setAttribute("data-title", String(title)));
  }
  const head = plain(
    "thead",
    plain(
      "tr",
      titles.map((title) => element("th", { scope: "col" }, title)),
    ),
  );
  return plain(
    "div.card.scrolls",
    plain(wraps ? "table.wraps" : "table", head, plain("tbody", rows)),
  );
}

/**
 * @param {string} key
 * @param {Child[]} cells
 */
export function row(key, ...cells) {
  return element(
    "tr",
    { "data-key": key },
    cells.map((cell) => plain("td", cell)),
  );
}

/**
 * What stands in for an empty list: the fact, and what to do next.
 * @param {string} fact
 * @param {Child} advice
 * @param {string} [command]
 */
export function empty(fact, advice, command) {
  return plain(
    "div.empty",
    plain("strong", fact),
    plain("p.muted", advice),
    command && plain("code", command),
  );
}

/**
 * @param {string} label
 * @param {string} name
 * @param {import("./dom.js").Attributes} [attributes]
 */
export function input(label, name, attributes = {}) {
  return plain(
    "label",
    label,
    element("input", { name, autocomplete: "off", spellcheck: "false", ...attributes }),
  );
}

/**
 * @param {string} label
 * @param {string} name
 * @param {[value: string, text: string][]} options
 * @param {string} [chosen]
 */
export function select(label, name, options, chosen) {
  const items = options.map(([value, text]) =>
    element("option", { value, selected: value === chosen, "data-key": value }, text),
  );
  return plain("label", label, element("select", { name, "aria-label": label }, items));
}

/**
 * A form that hands its fields over, and never leaves the page.
 * @param {string} selector
 * @param {(fields: Record<string, string>) => void} submit
 * @param {Child[]} children
 */
export function form(selector, submit, ...children) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const data = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    submit(Object.fromEntries([...data].map(([name, value]) => [name, String(value)])));
  };
  return element(selector, { onsubmit }, children);
}

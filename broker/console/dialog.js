// Dialogs: one that only shows, and one that confirms a change and reports how it went.

import { byId, element, patch, plain } from "./dom.js";
import { button, form, withCommands } from "./parts.js";
import { sentence } from "./words.js";

const OUTCOME_MILLIS = 12_000;

/** Fires `changed` when a dialog has changed something, and `read` with each {@link Snapshot}. */
export const events = new EventTarget();

/** @type {number | undefined} */
let outcomeTimer;
/** @type {Snapshot | undefined} */
let lastRead;
events.addEventListener("read", (event) => {
  lastRead = /** @type {CustomEvent<Snapshot>} */ (event).detail;
});

/**
 * Opens a modal dialog. The browser keeps the focus inside it, and gives it back afterwards.
 * @param {string} title
 * @param {Child} content
 */
export function show(title, content) {
  const dialog = /** @type {HTMLDialogElement} */ (
    element("dialog", { "aria-label": title }, plain("h2", title), content)
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @typedef {object} Change
 * @property {string} title
 * @property {Child} text What it will do.
 * @property {Child} [fields]
 * @property {(snapshot: Snapshot) => Child} [watch] What to show live, meanwhile.
 * @property {string} verb
 * @property {"primary" | "danger"} [style]
 * @property {(fields: Record<string, string>) => boolean} [canCancel] Whether aborting the request
 *   stops the change. If not, the dialog offers no Cancel while it works.
 * @property {(fields: Record<string, string>, signal: AbortSignal) => Promise<string>} run Makes
 *   the change and says what came of it. The signal fires if the dialog is closed first.
 */

/**
 * Asks before making a change. A refusal leaves the dialog open, with its cause.
 * @param {Change} change
 */
export function confirm({ title, text, fields, watch, verb, style = "primary", canCancel, run }) {
  const closing = new AbortController();
  const watched = plain("div.watched");
  const refusal = element("p.refusal", { role: "alert" });
  const cancel = button("Cancel", () => dialog.close());
  const submit = element(`button.${style}`, { type: "submit" }, verb);

  /** @param {boolean} offered */
  function offerCancel(offered) {
    cancel.toggleAttribute("hidden", !offered);
    dialog.setAttribute("closedby", offered ? "closerequest" : "none");
    // For browsers that do not know `closedby`.
    dialog.oncancel = () => offered;
  }

  /** @param {Record<string, string>} values */
  async function attempt(values) {
    // `disabled` would drop the focus.
    if (submit.ariaDisabled) return;
    const isCancellable = canCancel?.(values) ?? false;
    offerCancel(isCancellable);
    submit.ariaDisabled = "true";
    submit.textContent = "Working…";
    refusal.textContent = "";
    try {
      announce(await run(values, isCancellable ? closing.signal : new AbortController().signal));
      dialog.close();
    } catch (error) {
      if (dialog.open) patch(refusal, withCommands(sentence(error)));
      else if (isCancellable) announce(`${title}: cancelled, unless it had just finished.`);
      else announce(`${title} failed. ${sentence(error)}`);
    }
    offerCancel(true);
    submit.ariaDisabled = null;
    submit.textContent = verb;
    events.dispatchEvent(new Event("changed"));
  }

  const actions = plain("div.actions", cancel, submit);
  const dialog = show(
    title,
    form("form.stack", attempt, plain("p.muted", text), watched, fields, refusal, actions),
  );
  dialog.addEventListener("close", () => closing.abort());
  if (watch) {
    const redraw = () => patch(watched, lastRead && watch(lastRead));
    redraw();
    events.addEventListener("read", redraw, { signal: closing.signal });
  }
}

/** @param {string} outcome */
function announce(outcome) {
  byId("outcome").textContent = outcome;
  clearTimeout(outcomeTimer);
  outcomeTimer = setTimeout(() => (byId("outcome").textContent = ""), OUTCOME_MILLIS);
}

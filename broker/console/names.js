// The names that mean something to the broker.

export const NORMAL = "normal";
export const GRAY = "gray";
export const RETRY_PREFIX = "%RETRY%";
export const DEAD_LETTER_PREFIX = "%DLQ%";
export const TOPIC_NAME = /^[\w%|-]{1,127}$/;

/**
 * A group's lanes beside normal.
 * @param {Group} group
 */
export function canariesOf({ lanes }) {
  return lanes.filter(({ lane }) => lane !== NORMAL);
}

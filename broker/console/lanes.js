// A group's lanes side by side, each with its figures and a chart of its rate.

import { element, plain } from "./dom.js";
import { hue, laneName } from "./parts.js";
import { HISTORY_LENGTH, historyOf } from "./readings.js";
import { gatewayFor } from "./server.js";
import { number } from "./words.js";

const CHART_HEIGHT = 40;
/** A young chart is stretched to this many readings, so that it is not a dot in a corner. */
const MIN_CHART_READINGS = HISTORY_LENGTH / 4;

/**
 * @param {Group} group
 * @param {(lane: Lane) => Child} [actions]
 */
export function laneTiles(group, actions) {
  const tiles = group.lanes.map((lane) => {
    const { rates } = historyOf(group, lane);
    const rate = rates.at(-1);
    return element(
      `div.tile.${hue(lane.lane)}`,
      { "data-key": lane.lane, role: "group", "aria-label": `Lane ${lane.lane}` },
      plain(
        "header",
        plain("span", laneName(lane.lane), lane.strict && plain("span.muted", " strict")),
        plain("div.actions", actions?.(lane)),
      ),
      plain(
        "dl.figures",
        figure("Members", number(lane.members.length)),
        // A broadcasting group's members keep their own offsets.
        figure("Lag", group.broadcasting ? "–" : number(lane.owed)),
        !gatewayFor && figure("Retries", group.broadcasting ? "–" : number(lane.waiting_retries)),
        figure("Messages/s", rate === undefined ? "–" : number(rate)),
      ),
      chart(rates),
    );
  });
  return plain("div.tiles", tiles);
}

/**
 * @param {string} name
 * @param {string} value
 */
function figure(name, value) {
  return plain("div", plain("dt", name), plain("dd", value));
}

/** @param {number[]} rates The newest is last, and is drawn at the right edge. */
function chart(rates) {
  const peak = Math.max(0, ...rates);
  const width = Math.max(rates.length - 1, MIN_CHART_READINGS);
  const left = width - rates.length + 1;
  const points = rates.map(
    (rate, i) => `${left + i},${(CHART_HEIGHT * (1 - (0.9 * rate) / (peak || 1))).toFixed(1)}`,
  );
  return element(
    "svg.chart",
    {
      viewBox: `0 0 ${width} ${CHART_HEIGHT + 1}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Recent deliveries: at most ${number(peak)} a second`,
    },
    element("polygon", {
      points: [`${left},${CHART_HEIGHT + 1}`, ...points, `${width},${CHART_HEIGHT + 1}`].join(" "),
    }),
    element("polyline", { points: points.join(" ") }),
  );
}

// A histogram of anomaly scores: good frames above the axis, defective ones below it.

import { h, svg } from "../common/dom.js";
import { formatCount } from "../common/formatting.js";
import { formatScore } from "./model.js";

const BIN_COUNT = 50;
// Strong defects score several times the threshold, and would squeeze the overlap into a few bins.
const MAX_THRESHOLD_RATIO = 2;

/**
 * Return the `element`, and `showThreshold(value)`, which moves its marker. The axis includes all of
 * `thresholds`. Each series is scaled to its own tallest bin, as defects are rare.
 */
export function createHistogram(goodScores, defectiveScores, thresholds) {
  const values = [...goodScores, ...defectiveScores, ...thresholds].sort((a, b) => a - b);
  const upperLimit = MAX_THRESHOLD_RATIO * Math.max(...thresholds);
  const start = 0.97 * values[0];
  const end = 1.03 * Math.min(values.at(-1), upperLimit) || 1;
  const toFraction = (score) => (score - start) / (end - start);
  const height = defectiveScores.length ? 2 : 1;
  const renderBars = (scores, series) => {
    const getBin = (score) => Math.min(Math.floor(BIN_COUNT * toFraction(score)), BIN_COUNT - 1);
    const bins = [...Map.groupBy(scores, getBin)];
    const maxCount = Math.max(...bins.map(([, members]) => members.length));
    return bins.map(([x, { length: count }]) => {
      const barHeight = (0.92 * count) / maxCount;
      const y = series === "good" ? 1 - barHeight : 1;
      return svg(
        "rect",
        { x, y, width: 0.9, height: barHeight, class: series },
        svg("title", {}, formatCount(count, `${series} frame`)),
      );
    });
  };
  const marker = svg("line", { y1: 0, y2: height, class: "threshold" });
  const endLabel = formatScore(end) + (values.at(-1) > end ? " and above" : "");
  const element = h(
    "figure",
    { class: "histogram" },
    svg(
      "svg",
      {
        viewBox: `0 0 ${BIN_COUNT} ${height}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": "Histogram of anomaly scores",
      },
      renderBars(goodScores, "good"),
      renderBars(defectiveScores, "defective"),
      svg("line", { x1: 0, x2: BIN_COUNT, y1: 1, y2: 1 }),
      marker,
    ),
    h("div", { class: "row muted" }, formatScore(start), h("span", { class: "spacer" }), endLabel),
    h(
      "figcaption",
      { class: "row center" },
      h("span", { class: "good" }, formatCount(goodScores.length, "good frame")),
      defectiveScores.length > 0 &&
        h("span", { class: "defective" }, formatCount(defectiveScores.length, "defective frame")),
    ),
  );
  const showThreshold = (threshold) => {
    for (const attribute of ["x1", "x2"])
      marker.setAttribute(attribute, BIN_COUNT * toFraction(threshold));
  };
  return { element, showThreshold };
}

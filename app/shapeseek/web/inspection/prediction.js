// The wording of a status and of a predicted class, which the search page shares.

import { h } from "../common/dom.js";
import { formatCount, formatPercent } from "../common/formatting.js";

const STATUS_LABELS = {
  good: "No defect",
  defective: "Defective",
  invalid: "Invalid frame",
  unknown: "Unknown: inspect it",
};

export const describeStatus = ({ status, invalid_reason: reason = "unlike the good images" }) =>
  status === "invalid" ? `${STATUS_LABELS.invalid}: ${reason}` : STATUS_LABELS[status];

/** Render a region's class. With its `number` among several, the vote is only in the tooltip. */
export function renderPredictedClass(
  { label, confidence, novelty, neighbours: neighbors },
  number,
) {
  const agreeingCount = neighbors.filter((neighbor) => neighbor.label === label).length;
  const vote = `${agreeingCount} of ${formatCount(neighbors.length, "neighbor")}`;
  const confidenceText =
    confidence === null
      ? "uncalibrated"
      : `${formatPercent(Math.min(confidence, 0.99))} confidence`;
  // `novel` is also true for every uncalibrated class, so only `novelty` shows distant neighbors.
  const content =
    novelty > 1
      ? [
          h("span", { class: "badge warning", title: "Unlike all labeled regions" }, "Novel"),
          ` nearest: ${label}`,
        ]
      : [
          h("b", {}, label),
          h("span", { class: "muted" }, ` ${confidenceText}`, !number && `, ${vote}`),
        ];
  return h("span", { title: vote }, number && [h("small", {}, number), " "], content);
}

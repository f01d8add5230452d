// The Drift screen: recent frames against the good frames that the active version was trained on.

import { createButton, createDescriptionList, createTable, h } from "../common/dom.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { createLiveElement } from "../state/live-element.js";
import { buildCollectionPath, invalidateTopic, readResource } from "../state/store.js";
import { formatRate } from "./model.js";

const VERDICT_LABELS = { stable: "Stable", drifting: "Drifting", unknown: "Not known yet" };
const MEASURE_LABELS = {
  anomaly_score: "Anomaly score",
  brightness: "Brightness",
  saturated_fraction: "Saturated fraction",
  sharpness: "Sharpness",
};

const formatMeasure = (value) =>
  value?.toLocaleString([], { maximumSignificantDigits: 3 }) ?? "none";

const buildMeasureRow = (measure) => [
  [
    MEASURE_LABELS[measure.name] ?? measure.name,
    " ",
    measure.is_drifting && h("span", { class: "badge warning" }, "Drifting"),
  ],
  ...[measure.median, measure.lower_limit, measure.upper_limit].map(formatMeasure),
];

export function renderDriftScreen({ name }, signal) {
  const topic = buildCollectionPath(name);
  const render = async (loadSignal) => {
    const drift = await readResource(buildCollectionPath(name, "drift"), {
      signal: loadSignal,
      isFresh: true,
    });
    return [
      h(
        "section",
        { class: "box stack verdict", "data-status": drift.verdict, "aria-label": "Drift" },
        h(
          "div",
          { class: "row" },
          h("h2", {}, VERDICT_LABELS[drift.verdict]),
          h("span", { class: "spacer" }),
          createButton("Refresh", () => invalidateTopic(topic), { "data-key": "refresh" }),
        ),
        h("p", {}, adaptServerMessage(drift.detail)),
        createDescriptionList([
          ["Version", drift.model],
          ["Recent frames", drift.frame_count],
          ["Rejected", drift.reject_rate === null ? null : formatRate(drift.reject_rate)],
        ]),
      ),
      drift.measures.length > 0 &&
        createTable(
          ["Measure", "Median", "Lower limit", "Upper limit"],
          drift.measures.map(buildMeasureRow),
        ),
      h(
        "p",
        { class: "muted" },
        "Every upload that this server process inspects counts, including yours.",
      ),
    ];
  };
  return createLiveElement({ class: "page narrow" }, topic, render, signal);
}

// A frame's verdict: its status, heatmap and outlines, and the stored frames that support it.

import { createRect, getLongestSide, toPathData, toRectAttributes } from "../common/boxes.js";
import { createCheckbox, h, svg } from "../common/dom.js";
import { formatCount, formatPercent } from "../common/formatting.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { renderThumbnail } from "../common/thumbnails.js";
import { renderFrameCard } from "./frames.js";
import { colorizeHeatmap } from "./heatmap.js";
import { formatScore } from "./model.js";
import { describeStatus, renderPredictedClass } from "./prediction.js";

const MAX_LISTED_DEFECTS = 12;

async function renderFrame(pageImage, { heatmap, threshold, regions }) {
  const frameAttributes = { ...toRectAttributes(pageImage.box), preserveAspectRatio: "none" };
  const fontSize = getLongestSide(pageImage.box) / 32;
  const renderOutline = ({ outline, box }, index) => [
    outline?.length
      ? svg("path", { d: toPathData(outline), class: "defect-outline" })
      : createRect(box, { class: "defect-outline" }),
    svg(
      "text",
      { x: box[0], y: Math.max(box[1], fontSize), "font-size": fontSize, class: "region-numbers" },
      index + 1,
    ),
  ];
  const overlay = svg(
    "g",
    {},
    heatmap &&
      svg("image", {
        href: await colorizeHeatmap(heatmap, threshold),
        class: "heatmap",
        ...frameAttributes,
      }),
    regions.map(renderOutline),
  );
  const onchange = ({ target }) => (overlay.style.display = target.checked ? null : "none");
  return h(
    "figure",
    { class: "stack" },
    svg(
      "svg",
      { class: "frame", viewBox: pageImage.box.join(" "), role: "img", "aria-label": "The frame" },
      svg("image", { href: pageImage.url, ...frameAttributes }),
      overlay,
    ),
    h(
      "figcaption",
      { class: "row" },
      createCheckbox("Show the overlay", { checked: true, onchange }),
      heatmap &&
        h("span", { class: "muted" }, "Yellow is near the threshold, red is well above it."),
    ),
  );
}

function renderDefect(collection, region, index) {
  const renderNeighbor = (hit) =>
    h(
      "li",
      { class: "card", title: hit.id },
      renderThumbnail(collection, hit, 160),
      h(
        "span",
        { class: "caption-line" },
        h("b", {}, hit.label),
        h("span", { class: "muted" }, formatPercent(hit.score)),
      ),
    );
  const measurements = [
    region.anomaly_score !== undefined && `score ${formatScore(region.anomaly_score)}`,
    region.area !== undefined && formatCount(region.area, "pixel"),
  ];
  return h(
    "section",
    { class: "box stack" },
    h(
      "div",
      { class: "row" },
      h("h3", {}, `Defect ${index + 1}`),
      h("span", { class: "muted" }, measurements.filter(Boolean).join(" · ")),
    ),
    region.neighbours.length
      ? [
          renderPredictedClass(region),
          h(
            "ul",
            { class: "cards small", "aria-label": "Neighbors that voted" },
            region.neighbours.map(renderNeighbor),
          ),
        ]
      : h("p", { class: "muted" }, "No class: no labeled defect could vote."),
  );
}

const renderNearestGood = (name, hit) =>
  h(
    "section",
    { class: "box stack" },
    h("h3", {}, "Nearest good frame"),
    h(
      "ul",
      { class: "cards" },
      renderFrameCard(name, hit, [`similarity ${formatScore(hit.score)}`]),
    ),
  );

export async function renderVerdict(collection, pageImage, verdict, actions) {
  const { status, anomaly_score: score, threshold, model } = verdict;
  // The only region of an invalid frame is the frame itself.
  const regions = status === "invalid" ? [] : verdict.regions;
  const unlistedCount = regions.length - MAX_LISTED_DEFECTS;
  const summary = h(
    "section",
    { class: "box stack verdict", "data-status": status, "aria-label": "Verdict" },
    h("h2", {}, describeStatus(verdict)),
    h(
      "p",
      {},
      score === undefined
        ? "No anomaly model scored this frame."
        : `Score ${formatScore(score)}, threshold ${formatScore(threshold)}, version ${model}`,
    ),
    verdict.warnings.map(({ detail }) => h("p", { class: "muted" }, adaptServerMessage(detail))),
    actions,
  );
  return h(
    "div",
    { class: "frame-layout" },
    await renderFrame(pageImage, { ...verdict, regions }),
    h(
      "div",
      { class: "stack evidence" },
      summary,
      verdict.nearest_good && renderNearestGood(collection.name, verdict.nearest_good),
      regions
        .slice(0, MAX_LISTED_DEFECTS)
        .map((region, index) => renderDefect(collection, region, index)),
      unlistedCount > 0 && h("p", {}, `and ${formatCount(unlistedCount, "more defect")}`),
    ),
  );
}

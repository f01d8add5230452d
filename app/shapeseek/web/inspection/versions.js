// The Versions screen: the retained anomaly models, with pinning, rollback and comparison.

import { createButton, createTable, h } from "../common/dom.js";
import { formatCount, formatTimestamp } from "../common/formatting.js";
import { loadContent, renderEmptyState, showNotification } from "../common/notifications.js";
import { hasRole } from "../state/account.js";
import { createLiveElement } from "../state/live-element.js";
import {
  buildCollectionPath,
  computeResult,
  mutateResource,
  readResource,
} from "../state/store.js";
import { renderFrameCard } from "./frames.js";
import { formatRate, formatScore, patchCollection } from "./model.js";

async function renderComparison(name, versions, signal) {
  const path = buildCollectionPath(name, "models", "compare");
  const comparison = await computeResult(path, { json: { versions }, signal });
  const {
    good_count: goodCount,
    defective_count: defectiveCount,
    skipped_count: skippedCount,
    disagreements,
  } = comparison;
  const rows = comparison.models.map((model) => [
    model.version,
    `${model.false_reject_count} of ${goodCount}`,
    `${model.escape_count} of ${defectiveCount}`,
    `${model.correct_class_count} of ${defectiveCount}`,
    `${model.trained_count} of ${goodCount + defectiveCount}`,
  ]);
  const renderDisagreement = (frame) =>
    renderFrameCard(name, frame, [
      `Labeled ${frame.labels.join(", ")}`,
      ...frame.decisions.map(
        ({ status, label }, index) =>
          `Version ${versions[index]}: ${[status, label].filter(Boolean).join(", ")}`,
      ),
    ]);
  return [
    h("h2", {}, `Versions ${versions.join(" and ")} on labeled frames`),
    h(
      "div",
      { class: "scrollable" },
      createTable(["Version", "False rejects", "Escapes", "Correct class", "Trained on"], rows),
    ),
    h(
      "p",
      { class: "muted" },
      "Errors are underestimated on the frames that a version was trained on.",
    ),
    skippedCount > 0 &&
      h("p", { class: "error" }, `Skipped ${formatCount(skippedCount, "unreadable frame")}.`),
    h("h3", {}, formatCount(disagreements.length, "disagreement")),
    h("ul", { class: "cards" }, disagreements.map(renderDisagreement)),
  ];
}

async function pinVersion(name, version) {
  const { pinned_model: pinnedVersion } = await patchCollection(name, { pinned_model: version });
  showNotification(
    pinnedVersion ? `Pinned version ${pinnedVersion}.` : "Unpinned. The newest version is active.",
  );
}

async function rollBackModel(name) {
  const { version } = await mutateResource(buildCollectionPath(name, "models", "rollback"), {
    method: "POST",
  });
  showNotification(`Rolled back to version ${version}, which is now pinned.`);
}

function describeVersion({ calibration, settings, classes, accepted_frame_count: acceptedCount }) {
  return [
    `Threshold ${formatScore(calibration.threshold)} for ${formatRate(settings.false_reject_rate)} false rejects`,
    formatCount(calibration.frame_count, "good frame"),
    acceptedCount && formatCount(acceptedCount, "corrected reject"),
    ...Object.entries(classes).map(([label, count]) => `${label} × ${count}`),
    settings.region_of_interest && "region of interest",
    settings.ignore_mask && "ignore mask",
    settings.min_defect_area && `at least ${formatCount(settings.min_defect_area, "pixel")}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function renderVersion(name, model, compare) {
  const { version, created, active, pinned } = model;
  return h(
    "li",
    { class: "box stack", "aria-label": `Version ${version}` },
    h(
      "div",
      { class: "row" },
      h("h3", {}, `Version ${version}`),
      active && h("span", { class: "badge" }, "Active"),
      pinned && h("span", { class: "badge warning" }, "Pinned"),
      h("span", { class: "muted" }, formatTimestamp(created)),
      h("span", { class: "spacer" }),
      compare && !active && createButton("Compare with active", () => compare(version)),
      hasRole("admin") &&
        createButton(pinned ? "Unpin" : "Pin", () => pinVersion(name, pinned ? null : version), {
          "data-key": `pin-${version}`,
        }),
    ),
    h("p", {}, describeVersion(model)),
  );
}

export function renderVersionsScreen({ name }, signal) {
  const comparison = h("section", { class: "stack", "aria-label": "Comparison" });
  const render = async (loadSignal) => {
    const { models } = await readResource(buildCollectionPath(name, "models"), {
      signal: loadSignal,
    });
    if (!models.length)
      return renderEmptyState("There are no versions yet", "Add good frames under Setup.");
    const activeModel = models.find(({ active }) => active);
    const compare = async (version) => {
      const versions = [version, activeModel.version];
      comparison.scrollIntoView();
      await loadContent(
        comparison,
        "Comparing…",
        (compareSignal) => renderComparison(name, versions, compareSignal),
        signal,
      );
    };
    const canRollBack = hasRole("admin") && activeModel && activeModel !== models.at(-1);
    return [
      h(
        "div",
        { class: "row" },
        h("p", { class: "muted" }, "The newest version inspects frames, unless another is pinned."),
        h("span", { class: "spacer" }),
        canRollBack && createButton("Roll back", () => rollBackModel(name)),
      ),
      h(
        "ul",
        { class: "stack" },
        models.map((model) => renderVersion(name, model, activeModel && compare)),
      ),
    ];
  };
  return h(
    "div",
    { class: "page narrow" },
    comparison,
    createLiveElement({ class: "stack" }, buildCollectionPath(name), render, signal),
  );
}

// The predicted class of the query's defect or shape.

import { h } from "../common/dom.js";
import { loadContent } from "../common/notifications.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { describeStatus, renderPredictedClass } from "../inspection/prediction.js";
import { hasRole } from "../state/account.js";
import { buildCollectionPath, computeResult } from "../state/store.js";
import { getFigures } from "./crop-tool.js";
import { createLabelForm } from "./label-form.js";
import { fetchPageImage } from "./page-images.js";
import { buildExampleFields } from "./query.js";

const MAX_DISPLAYED_REGIONS = 12;

async function renderPredictions({ collection, fields }, view, labelForm, signal) {
  const hasLabels = fields.has("label");
  const request = { form: buildExampleFields([view]), signal };
  const result = hasLabels
    ? await computeResult(buildCollectionPath(collection.name, "classify"), request)
    : null;
  // A region without neighbors has no class to show; the status covers it.
  const regions = result?.regions.filter(({ neighbours: neighbors }) => neighbors.length) ?? [];
  const figureBoxes = getFigures(await fetchPageImage(collection.name, view)).map(({ box }) =>
    String(box),
  );
  // The same numbering as in the editor.
  const getRegionNumber = ({ box }) => figureBoxes.indexOf(String(box)) + 1 || null;
  const showsStatus = collection.profile === "defects" || !regions.length;
  const predictions = result
    ? [
        showsStatus && h("b", { "data-status": result.status }, describeStatus(result)),
        regions
          .slice(0, MAX_DISPLAYED_REGIONS)
          .map((region) =>
            renderPredictedClass(region, regions.length > 1 && getRegionNumber(region)),
          ),
        regions.length > MAX_DISPLAYED_REGIONS &&
          `and ${regions.length - MAX_DISPLAYED_REGIONS} more`,
        result.warnings.map(({ detail }) =>
          h("small", { class: "muted" }, adaptServerMessage(detail)),
        ),
      ]
    : h("span", {}, "Label some examples to see the predicted class here.");
  signal.throwIfAborted();
  labelForm.suggestLabel(regions.length === 1 && !regions[0].novel ? regions[0].label : "");
  return predictions;
}

export function renderClassificationPanel(search, signal) {
  const predictions = h("div", { class: "row" });
  const labelForm = createLabelForm(search, signal);
  const element = h(
    "section",
    { class: "classification", "aria-label": "Class" },
    predictions,
    hasRole("write") && labelForm.element,
  );
  let renderedState = null;
  search.addEventListener("change", () => {
    const view = search.query.views[search.query.active];
    const state = JSON.stringify([view, search.revision]);
    if (state === renderedState) return;
    renderedState = state;
    element.hidden = !view;
    if (view) labelForm.show(view);
    const render = (loadSignal) => view && renderPredictions(search, view, labelForm, loadSignal);
    loadContent(predictions, null, render, signal);
  });
  return h("div", { class: "classification-container" }, element);
}

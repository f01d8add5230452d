// The form that stores the query's true class and mask. It outlives edits of the mask.

import {
  createButton,
  createField,
  createForm,
  createSubmitButton,
  setChildren,
} from "../common/dom.js";
import { formatCount } from "../common/formatting.js";
import { createLabelInput } from "../common/label-input.js";
import { UserFacingError, showNotification } from "../common/notifications.js";
import { relabelRegions } from "../state/labels.js";
import { fetchImageInfo } from "../state/resources.js";
import { storeFrame } from "./frame-storage.js";
import { createStoredView } from "./query.js";

const hasAnnotation = ({ mask, box }) => Boolean(mask || box);

function describeStoredImage({ id, regions }, isNew) {
  const labels = [...new Set(regions.map(({ label }) => label ?? "unlabeled"))].join(", ");
  const regionNote = regions.length > 1 ? `, with ${formatCount(regions.length, "region")}` : "";
  return `${isNew ? "Added" : "Updated"} ${id} as ${labels}${regionNote}.`;
}

async function saveView(search, view, label) {
  const { collection } = search;
  if (!view.file && !hasAnnotation(view)) {
    const regionIds = view.region
      ? [view.region]
      : (await fetchImageInfo(collection.name, view.id)).regions
          .filter(({ page }) => page === view.page)
          .map(({ id }) => id);
    return showNotification(await relabelRegions(collection.name, regionIds, label));
  }
  const { hits } = await search.fetchResults().catch(() => ({ hits: [] }));
  const { image, isNew } = await storeFrame(collection, view, label, hits);
  const { views } = search.query;
  const index = views.findIndex((other) => JSON.stringify(other) === JSON.stringify(view));
  if (!view.file && index >= 0) {
    // The region that the view referenced has been replaced.
    const [{ id: region, page }] = image.regions;
    const storedView = createStoredView({ id: image.id, region, page });
    await search.change({ views: views.with(index, storedView) }, { replace: true });
  }
  showNotification(describeStoredImage(image, isNew));
}

/** Return { element, show(view), suggestLabel(label) }. */
export function createLabelForm(search, signal) {
  const { name, profile, good_label: goodLabel } = search.collection;
  const [input, datalist] = createLabelInput(name, signal);
  let currentView = null;
  let isTyped = false;
  input.addEventListener("input", () => (isTyped = true));
  const submitButton = createSubmitButton("", { class: null });
  const goodButton = createButton("Add as good", () =>
    saveView(search, { ...currentView, mask: null, box: null }, goodLabel),
  );
  const submit = ({ label }) => {
    if (currentView.isMaskEmpty)
      throw new UserFacingError(
        "The mask is empty.",
        "Paint the defect first, or restore it with “As detected”.",
      );
    return saveView(search, currentView, label.trim());
  };
  const element = createForm(
    submit,
    { class: "row" },
    createField("True class", [input, datalist]),
    submitButton,
    goodButton,
  );
  const show = (view) => {
    if ((view.file ?? view.id) !== (currentView?.file ?? currentView?.id)) {
      isTyped = false;
      input.value = "";
    }
    currentView = view;
    const storedAction = hasAnnotation(view) ? "Save the mask and label" : "Set the label";
    setChildren(submitButton, view.file ? "Add to the collection" : storedAction);
    goodButton.hidden = profile !== "defects" || !view.file;
  };
  const suggestLabel = (label) => {
    if (!isTyped) input.value = label;
  };
  return { element, show, suggestLabel };
}

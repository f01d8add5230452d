// The toolbar that relabels, deletes or searches by the selected regions.

import {
  createButton,
  createField,
  createForm,
  createSubmitButton,
  h,
  setChildren,
} from "../common/dom.js";
import { bindKeys } from "../common/keyboard.js";
import { createLabelInput } from "../common/label-input.js";
import { showNotification } from "../common/notifications.js";
import { searchByRegions } from "../search/query.js";
import { hasRole } from "../state/account.js";
import { describeUndoStep, relabelRegions, undoRelabeling } from "../state/labels.js";
import { buildCollectionPath, watchTopics } from "../state/store.js";
import { promptToDelete } from "./deletion.js";

const MAX_QUERY_EXAMPLES = 20;

export function renderSelectionBar(collection, selection, signal) {
  const { name } = collection;
  const relabelSelected = async (label) => {
    const { regionRefs } = selection;
    showNotification(
      await relabelRegions(
        name,
        regionRefs.map(({ region }) => region),
        label,
      ),
    );
    selection.setSelected(regionRefs, false);
    selection.focusLastTile();
  };
  const searchBySelection = () =>
    searchByRegions(
      collection,
      selection.regionRefs.filter(({ id }) => id).slice(0, MAX_QUERY_EXAMPLES),
    );
  const createDeleteButton = (noun, getId) =>
    createButton(`Delete ${noun}s`, () =>
      promptToDelete(name, noun, selection.regionRefs.map(getId), () => selection.restrictTo([])),
    );
  const deleteImagesButton = createDeleteButton("image", ({ id }) => id);
  const deleteDocumentsButton = createDeleteButton("document", (regionRef) => regionRef.document);
  const undoButton = createButton("Undo", async () => showNotification(await undoRelabeling(name)));
  const labelInput = createLabelInput(name, signal);
  const countElement = h("b", { role: "status" });
  const actions = h(
    "fieldset",
    { class: "row" },
    hasRole("write") && [
      createField("New label", labelInput),
      createSubmitButton("Apply"),
      createButton("Remove labels", () => relabelSelected(null)),
      deleteImagesButton,
      deleteDocumentsButton,
    ],
    createButton("Search by these", searchBySelection),
    createButton("Select none", () => selection.restrictTo([])),
  );
  const updateControls = () => {
    const { regionRefs } = selection;
    setChildren(countElement, `${regionRefs.length.toLocaleString()} selected`);
    actions.disabled = !regionRefs.length;
    // The members of a cluster that are not shown have no image id.
    deleteImagesButton.disabled = regionRefs.some(({ id }) => !id);
    deleteDocumentsButton.hidden =
      !regionRefs.length || regionRefs.some((regionRef) => !regionRef.document);
    const undoStep = describeUndoStep(name);
    undoButton.hidden = !undoStep;
    undoButton.title = `Undo: ${undoStep}`;
  };
  selection.addEventListener("change", updateControls);
  watchTopics(buildCollectionPath(name), updateControls, signal);
  bindKeys({ l: () => labelInput[0].focus() }, { signal });
  updateControls();
  return createForm(
    ({ label }) => relabelSelected(label.trim()),
    { class: "row selection-bar" },
    countElement,
    actions,
    h("span", { class: "spacer" }),
    undoButton,
    createButton("Select all shown", () => selection.selectShown()),
  );
}

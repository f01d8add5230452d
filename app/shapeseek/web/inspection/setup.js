// The Setup screen: the steps from good frames to a working inspection.

import { listDroppedFiles, listPickedFiles } from "../collections/directories.js";
import { createButton, h, setChildren } from "../common/dom.js";
import { addDropHandler, createFilePickerButton } from "../common/file-input.js";
import { formatCount } from "../common/formatting.js";
import { UserFacingError } from "../common/notifications.js";
import { buildRouteHash } from "../common/router.js";
import { hasRole } from "../state/account.js";
import { createLiveElement } from "../state/live-element.js";
import { buildCollectionPath } from "../state/store.js";
import { fetchGoodFrames, postFrame } from "./frames.js";
import { fetchCollection, formatRate, isTraining, patchCollection } from "./model.js";

// The server trains no anomaly model on fewer frames.
const MIN_GOOD_FRAME_COUNT = 5;

/** Store `files` as good frames, and report the progress and each failure in `report`. */
async function addGoodFrames({ name, good_label: label }, { files }, report) {
  if (files.some(({ path }) => path.includes("/")))
    throw new UserFacingError(
      "Nothing was added, because subdirectories may hold defective frames.",
      "Drop only good frames here, or import the directory under Collections.",
    );
  const storedIds = new Set();
  const failures = [];
  for (const [index, { file }] of files.entries()) {
    setChildren(report, h("p", {}, `Adding ${index + 1} of ${files.length}…`));
    try {
      const { id } = await postFrame(buildCollectionPath(name, "images"), file.name, {
        image: file,
        label,
      });
      storedIds.add(id);
    } catch (error) {
      if (!(error instanceof UserFacingError)) throw error;
      failures.push(h("p", { class: "error" }, `${file.name} was not added. ${error.message}`));
    }
  }
  setChildren(
    report,
    h("p", {}, `Stored ${formatCount(storedIds.size, "frame")} as ${label}.`),
    failures,
  );
}

function describeTraining(collection, goodCount) {
  const { neural, anomaly_model: model, name } = collection;
  if (model) {
    const { group_count: groupCount, max_false_reject_rate: maxRate } = model.calibration;
    return `Version ${model.version} is active. With ${formatCount(groupCount, "independent frame")}, the false reject rate is below ${formatRate(maxRate)} at 95% confidence. More good frames tighten that bound.`;
  }
  if (!neural) {
    const enableNeural = () => patchCollection(name, { neural: true });
    return [
      "The anomaly model needs neural embeddings, which this collection skips. ",
      hasRole("admin") && createButton("Enable them", enableNeural),
    ];
  }
  if (goodCount < MIN_GOOD_FRAME_COUNT)
    return `Training starts after ${formatCount(MIN_GOOD_FRAME_COUNT - goodCount, "more good frame")}.`;
  return isTraining(collection)
    ? "Training…"
    : `No model could be trained. It needs ${MIN_GOOD_FRAME_COUNT} whole, unmarked good frames that are not duplicates.`;
}

async function renderSteps(name, signal) {
  const collection = await fetchCollection(name, signal);
  const goodCount = collection.images ? (await fetchGoodFrames(collection, signal)).total : 0;
  const renderStep = (title, isDone, ...content) =>
    h(
      "li",
      { class: "box" },
      h("h2", {}, title, " ", isDone && h("span", { class: "badge" }, "Done")),
      h("p", {}, content),
    );
  const renderLink = (screen, text) =>
    h("a", { href: buildRouteHash("inspection", name, screen) }, text);
  return h(
    "ol",
    { class: "stack steps" },
    renderStep(
      "Add good frames",
      goodCount >= MIN_GOOD_FRAME_COUNT,
      `The collection has ${formatCount(goodCount, "good frame")}. Cover the normal variation of parts and lighting.`,
    ),
    renderStep(
      "Train the model",
      collection.anomaly_model,
      describeTraining(collection, goodCount),
    ),
    renderStep(
      "Try it",
      false,
      renderLink("inspect", "Inspect a frame"),
      ", and ",
      renderLink("area", "limit the area"),
      " if the background varies.",
    ),
    renderStep(
      "Improve it",
      false,
      renderLink("review", "Review the rejects"),
      " to teach it defect classes, then ",
      renderLink("threshold", "choose the threshold"),
      ".",
    ),
  );
}

export function renderSetupScreen(collection, signal) {
  const { name } = collection;
  const report = h("div", { role: "status" });
  const dropZone = h(
    "div",
    { class: "drop-zone" },
    h("h2", {}, "Drop good frames here"),
    createFilePickerButton(
      "Choose good frames",
      (files) => addGoodFrames(collection, listPickedFiles(files), report),
      { class: "primary" },
    ),
    report,
  );
  addDropHandler(dropZone, async (transfer) =>
    addGoodFrames(collection, await listDroppedFiles(transfer), report),
  );
  return h(
    "div",
    { class: "page narrow" },
    hasRole("write") && dropZone,
    createLiveElement(
      {},
      buildCollectionPath(name),
      (loadSignal) => renderSteps(name, loadSignal),
      signal,
    ),
  );
}

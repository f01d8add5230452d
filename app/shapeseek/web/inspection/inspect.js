// The Inspect screen. Its route state names the frame: a `file` of this tab, or a stored `id`.

import { createButton, h } from "../common/dom.js";
import { addDropHandler, createFilePickerButton } from "../common/file-input.js";
import { loadContent, renderEmptyState, showNotification } from "../common/notifications.js";
import { buildRouteHash, getRouteState, navigate } from "../common/router.js";
import { fetchPageImage } from "../search/page-images.js";
import { hasRole } from "../state/account.js";
import { buildCollectionPath, computeResult, watchTopics } from "../state/store.js";
import { isFileMissing, loadFile, storeFile } from "../state/tab-storage.js";
import { postFrame } from "./frames.js";
import { renderVerdict } from "./verdict.js";

const buildFrameFields = ({ file, id, page }) =>
  file ? { image: loadFile(file), page } : { like: id, page };

function renderUploadActions({ name, good_label: goodLabel }, frame, verdict) {
  const storeForReview = async () => {
    const fields = { ...buildFrameFields(frame), store: true };
    const { stored } = await postFrame(buildCollectionPath(name, "classify"), frame.name, fields);
    showNotification(`Stored as ${stored[0]}.`);
  };
  const addAsGood = async () => {
    const fields = { image: loadFile(frame.file), pages: frame.page, label: goodLabel };
    const { id, label } = await postFrame(buildCollectionPath(name, "images"), frame.name, fields);
    showNotification(`Stored ${id} as ${label}.`);
  };
  return h(
    "div",
    { class: "row" },
    verdict.defect
      ? createButton("Send to review", storeForReview)
      : createButton("Add as good", addAsGood),
  );
}

async function renderFrameVerdict(collection, frame, signal) {
  const form = Object.entries({ ...buildFrameFields(frame), heatmap: true });
  const [verdict, pageImage] = await Promise.all([
    computeResult(buildCollectionPath(collection.name, "classify"), { form, signal }),
    fetchPageImage(collection.name, frame, { withRegions: false }),
  ]);
  const actions = [
    pageImage.pages > 1 &&
      h("p", { class: "error" }, `Only page ${frame.page} of ${pageImage.pages} was inspected.`),
    frame.file && hasRole("write") && renderUploadActions(collection, frame, verdict),
  ];
  return renderVerdict(collection, pageImage, verdict, actions);
}

export function renderInspectScreen(collection, signal) {
  const { name } = collection;
  const inspectFile = async ([file]) =>
    navigate(buildRouteHash("inspection", name, "inspect"), {
      file: await storeFile(file),
      name: file.name,
      page: 1,
    });
  const pickerButton = createFilePickerButton("Choose a frame", inspectFile, {
    multiple: false,
    class: "primary",
  });
  const page = addDropHandler(h("div", { class: "page" }), ({ files }) => inspectFile(files));
  addEventListener("paste", ({ clipboardData: { files } }) => files.length && inspectFile(files), {
    signal,
  });
  const frame = getRouteState();
  if (!frame || (frame.file && isFileMissing(frame.file))) {
    const dropZone = renderEmptyState(
      "Drop or paste a frame",
      "The server stores it only if you ask.",
      pickerButton,
    );
    dropZone.classList.add("drop-zone");
    page.append(dropZone);
    return page;
  }
  const result = h("div");
  const showVerdict = (loadingText) =>
    loadContent(
      result,
      loadingText,
      (loadSignal) => renderFrameVerdict(collection, frame, loadSignal),
      signal,
    );
  showVerdict("Inspecting…");
  watchTopics(buildCollectionPath(name), () => showVerdict(null), signal, { isExpensive: true });
  page.append(
    h(
      "div",
      { class: "row" },
      h("h2", {}, frame.name),
      h("span", { class: "spacer" }),
      pickerButton,
    ),
    result,
  );
  return page;
}

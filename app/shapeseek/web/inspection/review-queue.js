// The Review screen: stored rejects that have no label yet, oldest first.

import { promptToDelete } from "../collections/deletion.js";
import { createButton, createForm, createSubmitButton, h } from "../common/dom.js";
import { formatCount, formatTimestamp, formatValue } from "../common/formatting.js";
import { createLabelInput } from "../common/label-input.js";
import { loadContent, renderEmptyState, showNotification } from "../common/notifications.js";
import { renderPager } from "../common/pager.js";
import { getRouteState, setRouteState } from "../common/router.js";
import { hasRole } from "../state/account.js";
import { fetchFields } from "../state/resources.js";
import { buildCollectionPath, watchTopics } from "../state/store.js";
import { fetchFrames, renderFrameButton } from "./frames.js";
import { getLastReview, labelFrame, undoLastReview } from "./frame-labels.js";
import { formatScore } from "./model.js";

const PAGE_SIZE = 24;
const QUEUE_FILTER = { defect: true, label: null };

function renderActions({ name, good_label: goodLabel }, id, typedLabels, signal) {
  const applyLabel = async (label) => {
    showNotification(await labelFrame(name, id, label));
    typedLabels.delete(id);
  };
  const [input, datalist] = createLabelInput(name, signal);
  Object.assign(input, {
    value: typedLabels.get(id) ?? "",
    ariaLabel: "Class",
    placeholder: "Class",
  });
  input.dataset.key = id;
  input.addEventListener("input", () => typedLabels.set(id, input.value));
  return [
    createForm(
      ({ label }) => applyLabel(label.trim()),
      { class: "row" },
      input,
      datalist,
      createSubmitButton("Set class", { class: null }),
    ),
    h(
      "div",
      { class: "row" },
      createButton("Mark as good", () => applyLabel(goodLabel)),
      createButton(
        "Delete",
        () => promptToDelete(name, "image", [id], () => typedLabels.delete(id)),
        { class: "borderless" },
      ),
    ),
  ];
}

function renderReject(collection, image, typedLabels, signal) {
  const { id, created, metadata } = image;
  const regions = image.regions.filter(({ label }) => label === null);
  const [{ page, id: region }] = regions.length ? regions : image.regions;
  const boxes = regions.filter((other) => other.page === page).map(({ box }) => box);
  // Metadata is editable, so its values may have any type.
  const details = [
    formatValue(metadata.status),
    formatCount(regions.length, "region"),
    Number.isFinite(metadata.anomaly_score) && `score ${formatScore(metadata.anomaly_score)}`,
    metadata.status === "defective" && `class: ${formatValue(metadata.predicted)}`,
  ];
  return h(
    "li",
    { class: "card" },
    renderFrameButton(collection.name, { id, page, region }, boxes),
    h(
      "div",
      { class: "stack" },
      h(
        "div",
        {},
        h("h3", {}, id),
        h("p", {}, details.filter(Boolean).join(" · ")),
        h("p", { class: "muted" }, formatTimestamp(created)),
      ),
      hasRole("write") && renderActions(collection, id, typedLabels, signal),
    ),
  );
}

/** Fetch the page at `offset`, or the last page if the queue has become shorter. */
async function fetchQueuePage(name, offset, signal) {
  // A filter on a field that no frame has is an error.
  if (!(await fetchFields(name, signal)).has("defect")) return { images: [], total: 0, offset: 0 };
  const { images, total } = await fetchFrames(
    name,
    QUEUE_FILTER,
    { offset, limit: PAGE_SIZE },
    signal,
  );
  if (images.length || !offset) return { images, total, offset };
  const lastOffset = Math.max(Math.ceil(total / PAGE_SIZE) - 1, 0) * PAGE_SIZE;
  return fetchQueuePage(name, Math.min(lastOffset, offset - PAGE_SIZE), signal);
}

export function renderReviewScreen(collection, signal) {
  const { name } = collection;
  const element = h("div", { class: "page" });
  // By image id. They outlive the cards, which every change of the collection rebuilds.
  const typedLabels = new Map();
  const showPage = (offset) => {
    setRouteState({ offset });
    return showQueue("Loading…");
  };
  const render = async (loadSignal) => {
    const { images, total, offset } = await fetchQueuePage(
      name,
      getRouteState()?.offset ?? 0,
      loadSignal,
    );
    const lastReview = getLastReview(name);
    const undo = async () => showNotification(await undoLastReview(name));
    return [
      h(
        "div",
        { class: "row" },
        h("h2", {}, `${formatCount(total, "reject")} to review`),
        h("span", { class: "spacer" }),
        lastReview &&
          createButton("Undo", undo, { title: `Undo: ${lastReview.id} as ${lastReview.label}` }),
        renderPager(offset, PAGE_SIZE, total, showPage),
      ),
      images.length
        ? h(
            "ul",
            { class: "cards review-queue", "aria-label": "Rejects" },
            images.map((image) => renderReject(collection, image, typedLabels, loadSignal)),
          )
        : renderEmptyState(
            "The queue is empty",
            "Rejects appear here when the line stores its frames, or when you send one from Inspect.",
          ),
    ];
  };
  const showQueue = (loadingText) => loadContent(element, loadingText, render, signal);
  showQueue("Loading…");
  watchTopics(buildCollectionPath(name), () => showQueue(null), signal);
  return element;
}

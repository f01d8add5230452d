// The query panel: the query views, the editor of the active view, and the judged hits.

import { expandBox, getDefectContextBox, getLongestSide } from "../common/boxes.js";
import { createButton, h, setChildren } from "../common/dom.js";
import { createFilePickerButton } from "../common/file-input.js";
import { showNotification } from "../common/notifications.js";
import { createLazyImage, renderImage, renderThumbnail } from "../common/thumbnails.js";
import { buildCropUpdate } from "./crop-tool.js";
import { createQueryEditor } from "./editor.js";
import { fetchPageImage, getQueryBox } from "./page-images.js";
import { isDocumentQuery } from "./query.js";

function renderViewThumbnail({ name, profile }, view) {
  return createLazyImage(async () => {
    const pageImage = await fetchPageImage(name, view);
    const queryBox = getQueryBox(view, pageImage);
    const viewBox =
      profile === "defects"
        ? getDefectContextBox(queryBox)
        : expandBox(queryBox, getLongestSide(queryBox) / 30);
    return renderImage({ url: pageImage.url, pageBox: pageImage.box }, null, viewBox);
  });
}

function renderViewStrip(search) {
  const { views, active } = search.query;
  const removeView = (index) => search.change({ views: views.toSpliced(index, 1), active: 0 });
  const tiles = views.map((view, index) => {
    const attributes = {
      title: `${view.name}, page ${view.page}`,
      "aria-label": `View ${index + 1}`,
      "data-key": `view-${index}`,
    };
    const selectView = () => search.change({ active: index }, { replace: true });
    return h(
      "span",
      { class: "removable" },
      createButton(renderViewThumbnail(search.collection, view), selectView, {
        class: "tile",
        "aria-pressed": index === active,
        ...attributes,
      }),
      views.length > 1 &&
        createButton("×", () => removeView(index), {
          class: "remove",
          "aria-label": `Remove view ${index + 1}`,
        }),
    );
  });
  return h("div", { class: "strip", role: "group", "aria-label": "Views" }, tiles);
}

function renderAddViewButtons(search) {
  const { views, active } = search.query;
  const view = views[active];
  const createPageView = (page) => ({ ...view, ...buildCropUpdate({}), page });
  if (isDocumentQuery(search.query))
    return h(
      "div",
      { class: "row" },
      h("span", { class: "spacer" }, "Searching by all drawings of ", h("b", {}, view.name)),
      createButton("This page only", () => search.change({ views: [createPageView(view.page)] })),
    );
  const searchByAllPages = () =>
    search.change({ views: [{ ...createPageView(view.page), isDocument: true }], active: 0 });
  const addView = () => {
    search.addViews([createPageView(view.page)]);
    showNotification("Now choose the page or the part for this view.");
  };
  return h(
    "div",
    { class: "row" },
    h("span", { class: "muted" }, "Add a view:"),
    createFilePickerButton("File", (files) => search.searchByFiles(files, { add: true }), {
      "aria-label": "Add a file",
      "data-key": "file",
    }),
    createButton("Another part", addView, { "data-key": "part" }),
    view.file &&
      search.collection.profile === "drawings" &&
      createButton("All pages", searchByAllPages, {
        "data-key": "pages",
        title: "Search by the whole file instead of these views",
      }),
  );
}

function renderJudgmentStrip(search) {
  const { judged } = search.judgments;
  const tiles = judged.map((judgment) => {
    const name = judgment.document ?? judgment.id;
    return h(
      "span",
      { class: "removable", title: name },
      h(
        "span",
        { class: judgment.relevant ? "tile relevant" : "tile not-relevant" },
        renderThumbnail(search.collection, judgment, 80),
      ),
      createButton("×", () => search.judgments.set(judgment, { relevant: null }), {
        class: "remove",
        "aria-label": `Unmark ${name}`,
      }),
    );
  });
  const relevant = judged.filter((judgment) => judgment.relevant).length;
  return (
    judged.length > 0 && [
      h("h3", {}, `Marked: ${relevant} relevant, ${judged.length - relevant} not`),
      h("div", { class: "strip", role: "group", "aria-label": "Marked hits" }, tiles),
    ]
  );
}

export function renderJudgedHits(search) {
  const element = h("div", { class: "views" });
  search.addEventListener("judgmentchange", () =>
    setChildren(element, renderJudgmentStrip(search)),
  );
  return element;
}

export function renderQueryPanel(search, signal) {
  const changeView = (change) => {
    const { views, active } = search.query;
    search.change({ views: views.with(active, { ...views[active], ...change }) });
  };
  const editor = createQueryEditor(search.collection, changeView, signal);
  const views = h("div", { class: "views" });
  let renderedState = null;
  const show = () => {
    const { query } = search;
    const state = JSON.stringify([query.views, query.active]);
    if (state === renderedState || !query.views.length) return;
    renderedState = state;
    editor.show(query.views[query.active]);
    setChildren(
      views,
      renderAddViewButtons(search),
      query.views.length > 1 && renderViewStrip(search),
    );
  };
  search.addEventListener("change", show);
  return [editor.element, views];
}

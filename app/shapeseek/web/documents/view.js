// One stored document: its front page, editable fields, citations and figures.

import { createButton, createDescriptionList, h, setChildren } from "../common/dom.js";
import { formatCount, formatValue } from "../common/formatting.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { renderThumbnail } from "../common/thumbnails.js";
import { createQuery, searchByRegions } from "../search/query.js";
import { RecordEditor } from "../state/drafts.js";
import { createLiveElement } from "../state/live-element.js";
import { buildCollectionPath, mutateResource, readResource } from "../state/store.js";
import { buildCitationRows, formatDocumentNumber, formatLocation } from "./citations.js";
import { createDocumentFields } from "./fields.js";
import { fetchDocumentView, fetchRegionsOfDocument } from "./lookup.js";

// Pixels per side, at which the print of a front page is legible.
const FRONT_PAGE_SIZE = 1100;

function renderFigures(collection, regionRefs) {
  const cards = [...Map.groupBy(regionRefs, ({ id, page }) => `${page} ${id}`).values()]
    // The API lists a whole sheet before the figures on it.
    .flatMap((pageRegions) => (pageRegions.length > 1 ? pageRegions.slice(1) : pageRegions))
    .filter(({ kind }) => kind !== "text")
    .map((regionRef) => {
      const caption = formatLocation({
        ...regionRef,
        figure: formatValue(regionRef.metadata.figure),
      });
      const button = createButton(
        [
          renderThumbnail(collection, regionRef, 120),
          h("span", { class: "caption-line" }, caption),
        ],
        () => searchByRegions(collection, [regionRef]),
        { title: "Search by this figure" },
      );
      return h("li", { class: "card" }, button);
    });
  return h("ul", { class: "cards small", "aria-label": "Figures" }, cards);
}

export async function renderDocument(collection, id, signal) {
  const { name, profile } = collection;
  const path = buildCollectionPath(name, "documents", id);
  const editor = new RecordEditor(path, await readResource(path, { signal }), {
    fetchRecord: () => readResource(path, { isFresh: true }),
    patchRecord: (patch) => mutateResource(path, { method: "PATCH", json: patch }),
  });
  const fields = createDocumentFields(editor);
  const heading = h("h1", { class: "spacer" });
  const doubtSummary = h("p", { class: "caution" });

  async function renderStoredState(loadSignal) {
    const [record, regionRefs] = await Promise.all([
      readResource(path, { signal: loadSignal }),
      fetchRegionsOfDocument(name, id, { signal: loadSignal }),
      editor.refresh(),
    ]);
    loadSignal.throwIfAborted();
    const { metadata, doubts } = record;
    const doubtCount = Object.keys(doubts).length;
    setChildren(heading, formatDocumentNumber(id, metadata), " ", formatValue(metadata.title));
    setChildren(
      doubtSummary,
      doubtCount > 0 && `${formatCount(doubtCount, "doubtful field")}. Check the front page.`,
    );
    fields.showOrigins(record, regionRefs);
    return [
      createDescriptionList([["document id", id], ...buildCitationRows(name, record)]),
      renderFigures(collection, regionRefs),
    ];
  }

  const searchByDocument = async () =>
    navigate(
      buildRouteHash("search", name),
      createQuery(profile, [await fetchDocumentView(name, id)]),
    );
  const { images } = editor.record;
  const firstImageId = images.find((imageId) => /\.pdf$/i.test(imageId)) ?? images[0];
  editor.save();
  return h(
    "div",
    { class: "page document-page" },
    h(
      "div",
      { class: "row" },
      heading,
      editor.statusElement,
      createButton("Search by this document", searchByDocument, { class: "primary" }),
    ),
    h("div", { class: "stack" }, doubtSummary, fields.element),
    firstImageId &&
      h(
        "div",
        { class: "box front-page" },
        renderThumbnail(collection, { id: firstImageId, page: 1 }, FRONT_PAGE_SIZE),
      ),
    createLiveElement({ class: "stack" }, buildCollectionPath(name), renderStoredState, signal),
  );
}

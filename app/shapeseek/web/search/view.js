// The search page: the query on the left, the hits on the right, and a comparison over both.

import { createButton, createSelect, h } from "../common/dom.js";
import { addDropHandler, createFilePickerButton } from "../common/file-input.js";
import { formatCount } from "../common/formatting.js";
import { renderEmptyState } from "../common/notifications.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { renderComparison } from "../compare/view.js";
import { renderQueryBox } from "../documents/query-box.js";
import { renderDocument } from "../documents/view.js";
import { fetchFields } from "../state/resources.js";
import { buildCollectionPath, readResource, watchTopics } from "../state/store.js";
import { deleteStoredFiles, hasStoredFiles, readSessionValue } from "../state/tab-storage.js";
import { renderJudgedHits, renderQueryPanel } from "./panel.js";
import { createQuery, hasQueryInput } from "./query.js";
import { renderResults } from "./results/view.js";
import { SearchController } from "./search.js";

function renderCollectionSelect(search, collections) {
  // Uploads carry over to the other collection; stored images belong to the current one.
  const onchange = ({ target }) => {
    const { name, profile } = collections.find((candidate) => candidate.name === target.value);
    const uploads = search.query.views.filter((view) => view.file);
    navigate(buildRouteHash("search", name), createQuery(profile, uploads));
  };
  const choices = collections.map(({ name, images }) => [
    name,
    `${name} (${formatCount(images, "image")})`,
  ]);
  return createSelect({ "aria-label": "Collection", onchange }, choices, search.collection.name);
}

const renderDropZone = (search) =>
  h(
    "div",
    { class: "drop-zone" },
    h("h2", {}, "Drop or paste an image or a PDF"),
    createFilePickerButton("Choose a file", (files) => search.searchByFiles(files), {
      class: "primary",
    }),
    h(
      "p",
      { class: "muted" },
      "It stays in this tab. The server keeps it only if you save the search.",
    ),
  );

function renderSearchPage(search, collections, signal) {
  const newSearchButton = createButton("New search", () => search.clear());
  const deleteFilesButton = createButton(
    "Delete earlier query images from this tab",
    deleteStoredFiles,
    { class: "borderless" },
  );
  const dropZone = renderDropZone(search);
  dropZone.append(deleteFilesButton);
  const panel = h("div", { class: "panel" }, renderQueryPanel(search, signal));
  const sections = [
    h(
      "section",
      { class: "query", "aria-label": "Query" },
      h(
        "div",
        { class: "row toolbar" },
        renderCollectionSelect(search, collections),
        newSearchButton,
      ),
      search.collection.profile === "drawings" && renderQueryBox(search),
      dropZone,
      panel,
      renderJudgedHits(search),
    ),
    renderResults(search, signal),
  ];
  const comparison = renderComparison(search, signal);
  const page = h("div", { class: "search" }, sections, comparison);
  let openHitIndex = null;
  search.addEventListener("change", () => {
    const { query } = search;
    dropZone.hidden = query.views.length > 0;
    panel.hidden = !dropZone.hidden;
    newSearchButton.hidden = !hasQueryInput(query);
    deleteFilesButton.hidden = !hasStoredFiles();
    for (const section of sections) section.inert = query.open !== null;
    if (query.open === null && openHitIndex !== null)
      page.querySelector(`[data-key="hit-${openHitIndex}"]`)?.focus();
    openHitIndex = query.open;
  });
  search.addEventListener("reading", ({ detail }) => page.classList.toggle("reading-file", detail));
  const onPaste = ({ clipboardData: { files } }) => {
    if (files.length && !document.querySelector("dialog[open]")) search.searchByFiles([...files]);
  };
  addEventListener("paste", onPaste, { signal });
  return addDropHandler(page, ({ files }) => search.searchByFiles([...files]));
}

export async function renderSearchView({ path: [name, section, documentId], signal, subscribe }) {
  const { collections } = await readResource("collections", { signal });
  if (!collections.length)
    return void navigate(buildRouteHash("collections"), null, { replace: true });
  const findCollection = (collectionName) =>
    collections.find((candidate) => candidate.name === collectionName);
  const collection = findCollection(name);
  if (!name) {
    const lastSearch = readSessionValue("search");
    const defaultCollection =
      findCollection(lastSearch?.name) ??
      collections.find((candidate) => candidate.profile === "drawings") ??
      collections[0];
    return void navigate(
      buildRouteHash("search", defaultCollection.name),
      defaultCollection.name === lastSearch?.name ? lastSearch.query : null,
      {
        replace: true,
      },
    );
  }
  if (!collection) {
    const action = h(
      "a",
      { class: "button", href: buildRouteHash("collections") },
      "See the collections",
    );
    return renderEmptyState(
      `There is no collection named ${name}`,
      "It may have been deleted, or your API key may not have access to it.",
      action,
    );
  }
  if (section === "documents" && documentId)
    return renderDocument(collection, decodeURIComponent(documentId), signal);
  const search = new SearchController(collection, await fetchFields(name, signal));
  const page = renderSearchPage(search, collections, signal);
  subscribe(() => search.syncWithHistory());
  watchTopics(buildCollectionPath(name), () => search.refresh(), signal, { isExpensive: true });
  search.syncWithHistory();
  return page;
}

// The results section: hit count, filters, classification and hits.

import { createButton, h, setChildren } from "../../common/dom.js";
import { formatCount } from "../../common/formatting.js";
import { bindKeys } from "../../common/keyboard.js";
import { loadContent, renderEmptyState } from "../../common/notifications.js";
import { renderFacets } from "../../documents/facets.js";
import { renderWarnings } from "../../documents/warnings.js";
import { renderClassificationPanel } from "../classification.js";
import { renderFilterBar } from "../filters.js";
import { renderHitGrid } from "./grid.js";
import { getQueryCacheKey, hasQueryInput } from "../query.js";
import { renderSampleQueries } from "./sample-queries.js";
import { promptToSaveSearch } from "./save-dialog.js";

function renderHitSummary(hits) {
  const partialMatchCount = hits.filter((hit) => hit.match?.partial).length;
  const copyCount = hits.filter((hit) => hit.confirmed).length - partialMatchCount;
  const matchSummary =
    hits.some((hit) => "confirmed" in hit) &&
    (copyCount
      ? formatCount(copyCount, "confirmed copy", "confirmed copies")
      : "no confirmed copy") +
      (partialMatchCount ? `, ${formatCount(partialMatchCount, "shared part")}` : "");
  return [
    h("b", {}, formatCount(hits.length, "hit")),
    matchSummary && h("span", { class: "muted" }, `, ${matchSummary}`),
  ];
}

const renderTextRefusal = (search) =>
  renderEmptyState(
    "This collection cannot be searched by a description",
    "That needs neural embeddings from a model with a text encoder. Search by an image or a stored document.",
    createButton("Remove the description", () => search.setOptions({ text: null })),
  );

export function renderResults(search, signal) {
  const statusText = h("span", { role: "status" });
  const filters = renderFilterBar(search);
  const classification =
    search.collection.profile !== "drawings" && renderClassificationPanel(search, signal);
  const grid = h("div", { class: "hits" });
  const feedbackButton = createButton("Search again", () => search.applyFeedback(), {
    title: "With the hits that you have marked (f)",
  });
  const saveButton = createButton("Save search", () => promptToSaveSearch(search), {
    title: "Save this search (s)",
  });
  const toolbar = h(
    "div",
    { class: "row toolbar" },
    statusText,
    h("span", { class: "spacer" }),
    feedbackButton,
    saveButton,
  );
  const updateFeedbackButton = () => {
    feedbackButton.disabled = !search.hasNewJudgments;
    feedbackButton.classList.toggle("primary", search.hasNewJudgments);
  };
  let renderedQuery = null;

  async function show() {
    const { query, collection } = search;
    updateFeedbackButton();
    const isSameQuery = getQueryCacheKey(query) === renderedQuery?.cacheKey;
    if (isSameQuery && search.revision === renderedQuery.revision) return;
    const previousHitCount = grid.querySelectorAll(".hit-button").length;
    const isNextPage =
      renderedQuery &&
      getQueryCacheKey({ ...query, options: { ...query.options, k: renderedQuery.k } }) ===
        renderedQuery.cacheKey;
    renderedQuery = {
      cacheKey: getQueryCacheKey(query),
      k: query.options.k,
      revision: search.revision,
    };
    toolbar.hidden = filters.hidden = !hasQueryInput(query);

    setChildren(statusText, collection.images > 0 && "Searching…");
    const render = async (loadSignal) => {
      if (!hasQueryInput(query) || !collection.images)
        return renderSampleQueries(search, loadSignal);
      try {
        const { hits, warnings, facets } = await search.fetchResults();
        loadSignal.throwIfAborted();
        setChildren(statusText, renderHitSummary(hits));
        return [
          renderWarnings(warnings),
          facets && renderFacets(search, facets),
          await renderHitGrid(search, hits, loadSignal),
        ];
      } catch (error) {
        if (!loadSignal.aborted) setChildren(statusText);
        if (error.code === "no-text-search") return renderTextRefusal(search);
        throw error;
      }
    };
    if (!(await loadContent(grid, previousHitCount ? null : "Searching…", render, signal))) return;
    if (!isNextPage) grid.scrollTop = 0;
    if (!isSameQuery && document.activeElement === document.body)
      grid.querySelectorAll(".hit-button")[isNextPage ? previousHitCount : 0]?.focus();
  }

  search.addEventListener("change", show);
  search.addEventListener("judgmentchange", updateFeedbackButton);
  bindKeys(
    {
      f: () => search.applyFeedback(),
      s: () => hasQueryInput(search.query) && promptToSaveSearch(search),
    },
    { signal },
  );
  const parts = [toolbar, filters, classification, grid];
  return h("section", { class: "results", "aria-label": "Results" }, parts);
}

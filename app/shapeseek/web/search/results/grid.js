// The grid of hits.

import { createButton, h } from "../../common/dom.js";
import { buildFilter, formatCondition } from "../../common/filter-syntax.js";
import {
  describePriorArt,
  formatMatchType,
  formatValue,
  getFileName,
} from "../../common/formatting.js";
import { bindKeys, enableGridNavigation } from "../../common/keyboard.js";
import { renderEmptyState } from "../../common/notifications.js";
import { getRegionTitle } from "../../common/region-reference.js";
import { renderThumbnail } from "../../common/thumbnails.js";
import { renderDocumentCard } from "../../documents/card.js";
import { renderPairs } from "../../documents/pairs.js";
import { buildCollectionPath, readResource } from "../../state/store.js";
import { renderJudgmentButtons } from "../judgments.js";
import { HIT_PAGE_SIZE } from "../query.js";

const MAX_HITS = 1000;

function renderRegionHitCard(search, hit, index, signal) {
  const { collection, judgments } = search;
  const title = getRegionTitle(collection, hit);
  const subtitle =
    formatValue(hit.metadata.title) || (hit.page > 1 ? `page ${hit.page}` : getFileName(hit.id));
  const dateText = hit.undated ? "undated" : formatValue(hit.metadata.date);
  const reason = hit.prior_art?.field !== "date" && describePriorArt(hit);
  const duplicateNote = hit.also_in?.length ? `, and ${hit.also_in.length} more` : "";
  const openButton = createButton(
    [
      renderThumbnail(collection, hit),
      h("span", { class: "rank" }, index + 1),
      hit.confirmed && h("span", { class: "badge" }, formatMatchType(hit) + duplicateNote),
      h("span", { class: "caption-line" }, h("b", {}, title)),
      h(
        "span",
        { class: "caption-line muted" },
        h("span", {}, subtitle === title ? "\u00a0" : subtitle),
      ),
    ],
    () => search.openHit(hit),
    { class: "hit-button", title: `${title}\n${subtitle}`, "data-key": `hit-${index}` },
  );
  const footer = h(
    "div",
    { class: "caption-line muted" },
    h("span", {}, h("b", { class: "score" }, hit.score.toFixed(2)), " ", dateText),
    renderJudgmentButtons(judgments, hit, signal),
  );
  const priorArt = reason && h("div", { class: "caption-line muted" }, reason);
  return h("li", { class: "card" }, openButton, footer, priorArt);
}

function renderDocumentHitCard(search, hit, index, signal) {
  const { collection, judgments } = search;
  const image = createButton(
    [renderThumbnail(collection, hit, 160), h("span", { class: "rank" }, index + 1)],
    () => search.openHit(hit),
    {
      class: "hit-button",
      "aria-label": `Compare with ${getRegionTitle(collection, hit)}`,
      "data-key": `hit-${index}`,
    },
  );
  const actions = renderJudgmentButtons(judgments, hit, signal);
  return renderDocumentCard(collection, hit, { image, actions, footer: renderPairs(search, hit) });
}

/** Return the conditions that no stored region passes, whatever the query. */
async function findUnmatchedConditions({ collection, query }, signal) {
  const pages = await Promise.all(
    query.conditions.map((condition) =>
      readResource(buildCollectionPath(collection.name, "regions"), {
        query: { filter: buildFilter([condition]), limit: 1 },
        signal,
      }),
    ),
  );
  return query.conditions.filter((_, index) => !pages[index].total);
}

async function renderNoHits(search, signal) {
  const { query } = search;
  const unmatchedConditions = await findUnmatchedConditions(search, signal);
  const clearFilters = () =>
    search.change({
      conditions: [],
      options: { ...query.options, priority_date: null, own_document: null },
    });
  return renderEmptyState(
    unmatchedConditions.length
      ? `Nothing in this collection passes the filter: ${unmatchedConditions.map(formatCondition).join("; ")}`
      : "No hits",
    unmatchedConditions.length
      ? "No image was compared with the query. Check the filter's spelling, or remove it."
      : "No region passes all the filters, apart from the query's own examples and marked hits.",
    createButton("Remove the filters", clearFilters),
  );
}

export function renderHitGrid(search, hits, signal) {
  if (!hits.length) return renderNoHits(search, signal);
  const { collection, judgments, query } = search;
  const { k, group_by } = query.options;
  const showsDocuments = collection.profile === "drawings" && group_by === "document";
  const renderCard = showsDocuments ? renderDocumentHitCard : renderRegionHitCard;
  const loadMore = () =>
    search.setOptions({ k: Math.min(k + HIT_PAGE_SIZE, MAX_HITS) }, { replace: true });
  const cards = hits.map((hit, index) => {
    const card = renderCard(search, hit, index, signal);
    bindKeys(
      { y: () => judgments.toggle(hit, true), n: () => judgments.toggle(hit, false) },
      { target: card },
    );
    return card;
  });
  return [
    enableGridNavigation(
      h(
        "ol",
        { class: showsDocuments ? "cards document-cards" : "cards", "aria-label": "Hits" },
        cards,
      ),
      ".hit-button",
    ),
    hits.length >= k &&
      k < MAX_HITS &&
      h("div", { class: "row center" }, createButton("More hits", loadMore)),
  ];
}

// The current result of a saved search, as new, kept and gone hits.

import { h } from "../common/dom.js";
import { formatTimestamp } from "../common/formatting.js";
import { loadContent } from "../common/notifications.js";
import { getJudgmentKey } from "../common/region-reference.js";
import { renderDocumentCard } from "../documents/card.js";
import { renderWarnings } from "../documents/warnings.js";
import { buildCollectionPath, computeResult, watchTopics } from "../state/store.js";
import { renderStoredThumbnail } from "./examples.js";

function renderSection(collection, { marks }, title, rankedHits) {
  const relevanceByKey = new Map(
    Object.values(marks).map((mark) => [getJudgmentKey(collection, mark), mark.relevant]),
  );
  const renderCard = (hit) => {
    const relevance = relevanceByKey.get(getJudgmentKey(collection, hit));
    const notes = [
      hit.previous_rank && `Was number ${hit.previous_rank}`,
      { true: "Marked relevant", false: "Marked not relevant" }[relevance],
    ];
    return renderDocumentCard(collection, hit, {
      image: h(
        "div",
        {},
        renderStoredThumbnail(collection, hit),
        hit.rank && h("span", { class: "rank" }, hit.rank),
      ),
      footer: h("p", { class: "muted" }, notes.filter(Boolean).join(" · ")),
    });
  };
  const attributes = { class: "cards document-cards", "aria-label": `${title} hits` };
  return [
    h("h2", {}, `${title}: ${rankedHits.length}`),
    rankedHits.length > 0 && h("ol", attributes, rankedHits.map(renderCard)),
  ];
}

/** Run the search of `editor` again. With `isAddedOnly`, it covers only the images added since. */
export function renderRerun(path, collection, editor, isAddedOnly, signal) {
  const render = async (loadSignal) => {
    const { hits, gone, since, warnings } = await computeResult(`${path}/rerun`, {
      form: [["added_only", isAddedOnly]],
      signal: loadSignal,
    });
    const { record } = editor;
    const firstRank = 1 + (isAddedOnly ? 0 : record.options.offset);
    const { new: newHits = [], kept = [] } = Object.groupBy(
      hits.map((hit, index) => ({ ...hit, rank: firstRank + index })),
      ({ status }) => status,
    );
    const scope = isAddedOnly ? "Only the images added since" : "Compared with the search of";
    return [
      h(
        "p",
        { class: "muted" },
        `${scope} ${formatTimestamp(since)}. The saved hits do not change.`,
      ),
      renderWarnings(warnings),
      renderSection(collection, record, "New", newHits),
      !isAddedOnly && renderSection(collection, record, "Gone", gone),
      renderSection(collection, record, "Kept", kept),
    ];
  };
  const element = h("div", { class: "stack" });
  const load = () => loadContent(element, "Searching…", render, signal);
  watchTopics(buildCollectionPath(collection.name), load, signal, { isExpensive: true });
  load();
  return element;
}

// Stored images that are offered as queries before there is a search.

import { createButton, h } from "../../common/dom.js";
import { enableGridNavigation } from "../../common/keyboard.js";
import { renderEmptyState } from "../../common/notifications.js";
import { getRegionTitle, toRegionReference } from "../../common/region-reference.js";
import { buildRouteHash } from "../../common/router.js";
import { renderThumbnail } from "../../common/thumbnails.js";
import { hasRole } from "../../state/account.js";
import { buildCollectionPath, readResource } from "../../state/store.js";
import { createStoredView } from "../query.js";

const SAMPLE_COUNT = 15;
// Samples are drawn round-robin from the documents or labels of this many regions.
const CANDIDATE_COUNT = 400;

export async function renderSampleQueries(search, signal) {
  const { collection } = search;
  const { regions } = await readResource(buildCollectionPath(collection.name, "regions"), {
    query: { limit: CANDIDATE_COUNT },
    signal,
  });
  const createTabLink = (tab, label, className) =>
    h("a", { class: className, href: buildRouteHash("collections", collection.name, tab) }, label);
  if (!regions.length) {
    return renderEmptyState(
      "This collection is empty",
      "Import some images, and then search them.",
      hasRole("write") && createTabLink("import", "Import images", "button primary"),
    );
  }
  const groups = [
    ...Map.groupBy(regions.map(toRegionReference), (regionRef) =>
      getRegionTitle(collection, regionRef),
    ).values(),
  ];
  const cards = Array.from({ length: SAMPLE_COUNT }, (_, round) =>
    groups.flatMap((regionRefs) => regionRefs[round] ?? []),
  )
    .flat()
    .slice(0, SAMPLE_COUNT)
    .map((regionRef) => {
      const caption = h(
        "span",
        { class: "caption-line" },
        h("span", {}, getRegionTitle(collection, regionRef)),
      );
      const startSearch = () => search.start([createStoredView(regionRef)]);
      return h(
        "li",
        { class: "card" },
        createButton([renderThumbnail(collection, regionRef), caption], startSearch, {
          class: "sample-query",
          title: regionRef.id,
        }),
      );
    });
  return [
    h(
      "p",
      { class: "intro" },
      "Or start from a stored image: one of these, or any on ",
      createTabLink("map", "the map"),
      ".",
    ),
    enableGridNavigation(h("ul", { class: "cards" }, cards), ".sample-query"),
  ];
}

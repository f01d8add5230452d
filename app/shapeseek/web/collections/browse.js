// The Browse tab: regions in insertion order, with filtering and relabeling.

import { h, setChildren } from "../common/dom.js";
import { buildFilter } from "../common/filter-syntax.js";
import { formatCount } from "../common/formatting.js";
import { loadContent, renderEmptyState } from "../common/notifications.js";
import { renderPager } from "../common/pager.js";
import { toRegionReference } from "../common/region-reference.js";
import { getRouteState, setRouteState } from "../common/router.js";
import { createConditionControls } from "../search/filters.js";
import { buildCollectionPath, readResource, watchTopics } from "../state/store.js";
import { RegionSelection, renderReviewLayout } from "./selection.js";

const PAGE_SIZE = 120;

export function renderBrowseTab(context, signal) {
  const { collection, fields } = context;
  const selection = new RegionSelection(context, signal);
  const filters = createConditionControls(fields, (conditions) => showRegions({ conditions }));
  const pagerContainer = h("div");
  const grid = h("div");

  function showRegions({ conditions = [], offset = 0 }, loadingText = "Loading…") {
    setRouteState({ conditions, offset });
    filters.show(conditions);
    const render = async (loadSignal) => {
      const query = { filter: buildFilter(conditions), offset, limit: PAGE_SIZE };
      const { regions, total } = await readResource(
        buildCollectionPath(collection.name, "regions"),
        {
          query,
          signal: loadSignal,
        },
      );
      const regionRefs = regions.map(toRegionReference);
      selection.restrictTo(regionRefs);
      setChildren(
        pagerContainer,
        renderPager(offset, PAGE_SIZE, total, (nextOffset) =>
          showRegions({ conditions, offset: nextOffset }),
        ) || formatCount(total, "region"),
      );
      return regions.length
        ? selection.renderGrid(regionRefs)
        : renderEmptyState("No regions match these filters", "Remove one, or widen it.");
    };
    loadContent(grid, loadingText, render, signal);
  }

  showRegions(getRouteState() ?? {});
  watchTopics(
    buildCollectionPath(collection.name),
    () => showRegions(getRouteState() ?? {}, null),
    signal,
  );
  return renderReviewLayout(
    selection,
    h(
      "div",
      { class: "row" },
      filters.controls,
      filters.extraControls,
      h("span", { class: "spacer" }),
      pagerContainer,
    ),
    grid,
  );
}

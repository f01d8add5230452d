// The Map tab: a self-organizing map, in which each cell shows its most typical region.

import { createButton, h } from "../common/dom.js";
import { formatCount } from "../common/formatting.js";
import { enableGridNavigation } from "../common/keyboard.js";
import { loadContent, renderEmptyState } from "../common/notifications.js";
import { renderThumbnail } from "../common/thumbnails.js";
import { createLiveElement } from "../state/live-element.js";
import { fetchRegionResolver } from "../state/resources.js";
import { buildCollectionPath, watchTopics } from "../state/store.js";
import { renderJobTab } from "./jobs.js";
import { RegionSelection, renderReviewLayout } from "./selection.js";

const MAP_JOB = {
  kind: "map",
  route: "maps",
  action: "Draw the map",
  purpose: "Similar regions are close together, and each cell shows its most typical region",
};
// More cells per side are illegible on a laptop screen.
const MAX_GRID_SIDE = 10;
// A cell is represented by the first of this many regions that is still stored.
const REPRESENTATIVE_CANDIDATE_COUNT = 3;

async function renderCells(collection, { side, cells }, openCell, onOpen, signal) {
  const getCandidates = (cell) => cell.regions.slice(0, REPRESENTATIVE_CANDIDATE_COUNT);
  const resolve = await fetchRegionResolver(collection.name, cells.flatMap(getCandidates), {
    signal,
  });
  const tiles = cells
    .toSorted((a, b) => a.y - b.y || a.x - b.x)
    .flatMap((cell) => {
      const candidates = resolve(getCandidates(cell));
      const [representative] = candidates;
      const size = cell.size - getCandidates(cell).length + candidates.length;
      if (!size) return [];
      const selectCell = () => {
        for (const otherTile of tiles) otherTile.ariaPressed = otherTile === tile;
        onOpen(cell);
      };
      const tile = createButton(
        [representative && renderThumbnail(collection, representative, 120), h("small", {}, size)],
        selectCell,
        {
          class: "tile",
          title: representative?.label ?? representative?.document,
          "aria-pressed": cell === openCell,
          "aria-label": `Row ${cell.y + 1}, column ${cell.x + 1}: ${formatCount(size, "region")}`,
          style: { gridRow: cell.y + 1, gridColumn: cell.x + 1 },
        },
      );
      return tile;
    });
  const style = {
    gridTemplate: `repeat(${side}, minmax(40px, 1fr)) / repeat(${side}, minmax(40px, 1fr))`,
  };
  return enableGridNavigation(
    h("div", { class: "map", role: "group", "aria-label": "Map", style }, tiles),
    ".tile",
  );
}

async function renderCellRegions({ name }, cell, selection, signal) {
  if (!cell)
    return renderEmptyState(
      "Choose a cell",
      "Its regions appear here. Double-click one to search by it.",
    );
  const resolve = await fetchRegionResolver(name, cell.regions, { signal });
  const regionRefs = resolve(cell.regions);
  selection.restrictTo(regionRefs);
  const otherCount = cell.size - cell.regions.length;
  const truncationNote = otherCount > 0 && `, of which the ${regionRefs.length} most typical`;
  return [
    h("h3", {}, formatCount(regionRefs.length + otherCount, "region"), truncationNote),
    selection.renderGrid(regionRefs),
  ];
}

export function renderMapTab(context, signal) {
  const { collection } = context;
  const renderMap = (result, header, resultSignal) => {
    const { mapped, total } = result;
    const topic = buildCollectionPath(collection.name);
    const selection = new RegionSelection(context, resultSignal);
    const cellPanel = h("aside");
    let openCell = null;
    const showCell = (cell) => {
      openCell = cell;
      const render = (loadSignal) => renderCellRegions(collection, cell, selection, loadSignal);
      loadContent(cellPanel, null, render, resultSignal);
    };
    showCell(null);
    watchTopics(topic, () => showCell(openCell), resultSignal);
    const map = createLiveElement(
      { class: "map-frame" },
      topic,
      (loadSignal) => renderCells(collection, result, openCell, showCell, loadSignal),
      resultSignal,
    );
    if (mapped < total)
      header.append(
        h(
          "span",
          { class: "muted" },
          `${mapped.toLocaleString()} of ${formatCount(total, "region")} are on it.`,
        ),
      );
    return renderReviewLayout(selection, header, h("div", { class: "map-layout" }, map, cellPanel));
  };
  const side = Math.min(Math.max(Math.round(Math.sqrt(collection.regions / 5)), 2), MAX_GRID_SIDE);
  return renderJobTab(collection, { ...MAP_JOB, query: { side } }, renderMap, signal);
}

// Selectable region tiles. The selection holds no labels: tabs render again when they change.

import { createButton, h } from "../common/dom.js";
import { getFileName } from "../common/formatting.js";
import { enableGridNavigation } from "../common/keyboard.js";
import { renderThumbnail } from "../common/thumbnails.js";
import { searchByRegions } from "../search/query.js";
import { renderSelectionBar } from "./selection-bar.js";

/** Dispatches "change". */
export class RegionSelection extends EventTarget {
  #collection;
  // Region references by region id.
  #selected = new Map();
  #regionRefsByTile = new WeakMap();
  #anchorRegionId = null;

  constructor({ collection }, signal) {
    super();
    this.#collection = collection;
    this.toolbar = renderSelectionBar(collection, this, signal);
  }

  get regionRefs() {
    return [...this.#selected.values()];
  }

  #getTiles() {
    return [...document.querySelectorAll(".selectable")].filter((tile) =>
      this.#regionRefsByTile.has(tile),
    );
  }

  #getShownRegions() {
    return this.#getTiles().map((tile) => this.#regionRefsByTile.get(tile));
  }

  setSelected(regionRefs, isSelected = true) {
    for (const regionRef of regionRefs) {
      if (isSelected) this.#selected.set(regionRef.region, regionRef);
      else this.#selected.delete(regionRef.region);
    }
    for (const tile of this.#getTiles())
      tile.ariaPressed = this.#selected.has(this.#regionRefsByTile.get(tile).region);
    this.dispatchEvent(new Event("change"));
  }

  selectShown() {
    this.setSelected(this.#getShownRegions());
  }

  /** Deselect all but `regionRefs`, so that no action applies to a region that is out of sight. */
  restrictTo(regionRefs) {
    const regionIds = new Set(regionRefs.map(({ region }) => region));
    this.setSelected(
      this.regionRefs.filter(({ region }) => !regionIds.has(region)),
      false,
    );
  }

  focusLastTile() {
    this.#getTiles()
      .find((tile) => tile.dataset.key === this.#anchorRegionId)
      ?.focus();
  }

  #onTileClick(regionRef, { shiftKey }) {
    const shownRegions = this.#getShownRegions();
    const anchorIndex = shownRegions.findIndex(({ region }) => region === this.#anchorRegionId);
    const clickedIndex = shownRegions.indexOf(regionRef);
    const range =
      shiftKey && anchorIndex >= 0
        ? shownRegions.slice(
            Math.min(anchorIndex, clickedIndex),
            Math.max(anchorIndex, clickedIndex) + 1,
          )
        : [regionRef];
    this.#anchorRegionId = regionRef.region;
    this.setSelected(range, range.length > 1 || !this.#selected.has(regionRef.region));
  }

  /** Render selectable tiles. `getSubtitle` returns a region's second caption line. */
  renderGrid(regionRefs, getSubtitle = () => null) {
    const items = regionRefs.map((regionRef) => {
      const { id, region, label } = regionRef;
      const subtitle = getSubtitle(regionRef);
      const caption = label
        ? h("b", {}, label)
        : h("span", { class: "muted" }, regionRef.document ?? getFileName(id));
      const content = [
        renderThumbnail(this.#collection, regionRef, 160),
        h("span", { class: "caption-line" }, caption),
        subtitle && h("span", { class: "caption-line muted" }, h("span", {}, subtitle)),
      ];
      const tile = createButton(content, (event) => this.#onTileClick(regionRef, event), {
        class: "selectable",
        title: [label, id].filter(Boolean).join("\n"),
        "aria-pressed": this.#selected.has(region),
        "data-key": region,
        ondblclick: () => searchByRegions(this.#collection, [regionRef]),
      });
      this.#regionRefsByTile.set(tile, regionRef);
      return h("li", { class: "card" }, tile);
    });
    return enableGridNavigation(h("ul", { class: "cards small" }, items), ".selectable");
  }
}

/** Lay out a tab: `header`, scrollable `content`, and the selection toolbar. */
export const renderReviewLayout = (selection, header, ...content) =>
  h(
    "div",
    { class: "review-layout" },
    header,
    h("div", { class: "scrollable" }, content),
    selection.toolbar,
  );

// The comparison view, with navigation through the hits and through a hit's document.

import { createButton, h, setChildren } from "../common/dom.js";
import { formatValue } from "../common/formatting.js";
import { bindKeys } from "../common/keyboard.js";
import { loadContent, renderEmptyState } from "../common/notifications.js";
import { getRegionTitle } from "../common/region-reference.js";
import { renderThumbnail } from "../common/thumbnails.js";
import { renderZoomButtons } from "../common/viewport.js";
import { fetchPageImage } from "../search/page-images.js";
import { createStoredView } from "../search/query.js";
import { getVisualizationConfig, showDescriptorDialog } from "./descriptor-visualization.js";
import { renderHitDetails } from "./details.js";
import { fetchDocumentRegions, formatSheetNumber } from "./document.js";
import { fetchComparisonPair, formatPageTitle } from "./pair.js";
import { createPanes } from "./panes.js";

export function renderComparison(search, parentSignal) {
  const { collection } = search;
  const panes = createPanes(collection);
  const settings = { overlay: false, align: true, points: true, mirror: false, quarterTurns: 0 };
  const title = h("h2");
  const paneContainer = h("div", { class: "panes" });
  const strip = h("div", { class: "strip", role: "group", "aria-label": "The document" });
  const sidebar = h("aside");
  let hits = [];
  let regionRefs = [];
  let regionRef = null;
  let pair = null;
  let hitController = null;
  let renderSignal = null;
  let keyController = null;

  const renderPanes = () => {
    const { match } = pair.hit;
    const isEnabled = {
      overlay: true,
      align: match,
      points: match,
      mirror: !(match && settings.align),
    };
    for (const [name, toggleButton] of Object.entries(toggles)) {
      toggleButton.disabled = !isEnabled[name];
      toggleButton.ariaPressed = settings[name] && !toggleButton.disabled;
    }
    return panes.show(pair, settings, renderSignal);
  };
  const updateSettings = (change) => {
    Object.assign(settings, change);
    if (pair) renderPanes();
  };
  const createToggleHandler = (name) => () => updateSettings({ [name]: !settings[name] });
  const createHitStepHandler = (step) => () => {
    const hitIndex = search.query.open + step;
    if (hits[hitIndex]) search.change({ open: hitIndex }, { replace: true });
  };
  // A figure of a pair is represented in the strip by its page.
  const isShown = ({ id, page, region }) =>
    isDrawings ? id === regionRef?.id && page === regionRef.page : region === regionRef?.region;
  const createPageStepHandler = (step) => () => {
    const nextRegion = regionRefs[regionRefs.findIndex(isShown) + step];
    if (nextRegion) showRegion(nextRegion);
  };
  const createJudgmentHandler = (relevant) => () =>
    regionRef && search.judgments.toggle(regionRef, relevant);
  const keys = {
    ...panes.camera.keys,
    ...panes.camera.panKeys,
    Escape: ({ repeat }) => {
      if (!repeat) history.back();
    },
    ArrowLeft: createHitStepHandler(-1),
    ArrowRight: createHitStepHandler(1),
    ArrowUp: createPageStepHandler(-1),
    ArrowDown: createPageStepHandler(1),
    o: createToggleHandler("overlay"),
    a: createToggleHandler("align"),
    p: createToggleHandler("points"),
    m: createToggleHandler("mirror"),
    r: () => updateSettings({ quarterTurns: settings.quarterTurns + 1 }),
    d: () => pair && showDescriptorDialog(collection, pair),
    y: createJudgmentHandler(true),
    n: createJudgmentHandler(false),
  };
  const createShortcutButton = (label, key, hint, attributes) =>
    createButton(label, keys[key], { title: hint, ...attributes });
  const toggles = {
    overlay: createShortcutButton("Overlay", "o", "One over the other, in two colors (o)"),
    align: createShortcutButton("Align", "a", "Rotate and scale a copy onto the query (a)"),
    points: createShortcutButton("Points", "p", "The matched points (p)"),
    mirror: createShortcutButton("Mirror", "m", "Mirror the hit (m)"),
  };
  const isDrawings = collection.profile === "drawings";
  const toolbar = h(
    "div",
    { class: "row toolbar" },
    createShortcutButton("← Hits", "Escape", "Back to the grid (Esc)"),
    h(
      "span",
      { class: "button-group" },
      createShortcutButton("‹", "ArrowLeft", "Previous hit (←)", { "aria-label": "Previous hit" }),
      createShortcutButton("›", "ArrowRight", "Next hit (→)", { "aria-label": "Next hit" }),
    ),
    title,
    h(
      "span",
      { class: "button-group" },
      isDrawings ? Object.values(toggles) : [toggles.overlay, toggles.mirror],
    ),
    createShortcutButton("Rotate", "r", "Rotate by 90° (r)"),
    renderZoomButtons(panes.camera),
    createShortcutButton(
      getVisualizationConfig(collection).title,
      "d",
      "Visualize the descriptor (d)",
    ),
  );
  const element = h(
    "section",
    { class: "compare", "aria-label": "Comparison", tabindex: -1, hidden: true },
    toolbar,
    paneContainer,
    strip,
    sidebar,
  );

  function highlightCurrentTile() {
    const shownIndex = regionRefs.findIndex(isShown);
    [...strip.children].forEach((tile, index) => (tile.ariaPressed = index === shownIndex));
    strip
      .querySelector("[aria-pressed=true]")
      ?.scrollIntoView({ block: "nearest", inline: "center" });
  }

  function showRegion(nextRegion) {
    regionRef = nextRegion;
    search.setSheet(nextRegion.region);
    pair = null;
    highlightCurrentTile();
    // Its buttons still act on the previous region.
    sidebar.inert = true;
    const render = async (signal) => {
      pair = await fetchComparisonPair(search, hits[search.query.open], nextRegion, signal);
      renderSignal = signal;
      setChildren(sidebar, renderHitDetails(search, pair.hit, signal));
      sidebar.inert = false;
      return renderPanes();
    };
    return loadContent(paneContainer, null, render, hitController.signal);
  }

  async function show() {
    const { open: hitIndex, sheet } = search.query;
    hitController?.abort();
    hitController = new AbortController();
    const { signal } = hitController;
    element.hidden = hitIndex === null;
    if (element.hidden) {
      keyController?.abort();
      keyController = null;
      setChildren(paneContainer);
      setChildren(sidebar);
      return;
    }
    if (!keyController) {
      keyController = new AbortController();
      bindKeys(keys, { signal: AbortSignal.any([keyController.signal, parentSignal]) });
      setTimeout(() => element.focus());
    }
    regionRefs = [];
    regionRef = null;
    pair = null;
    Object.assign(settings, { quarterTurns: 0, mirror: false });
    // An inert strip keeps its height, which avoids a layout shift.
    strip.inert = true;
    hits = (await search.fetchResults()).hits;
    signal.throwIfAborted();
    const hit = hits[hitIndex];
    if (!hit)
      return setChildren(
        paneContainer,
        renderEmptyState(
          "This hit no longer exists",
          "The collection has changed. Go back to the hits.",
        ),
      );
    setChildren(
      title,
      h("span", { class: "muted" }, `${hitIndex + 1} of ${hits.length} `),
      getRegionTitle(collection, hit),
      h("span", {}, ` ${formatValue(hit.metadata.title)}`),
    );
    const firstRegion = hit.pairs?.[search.query.pair] ?? hit;
    const isOtherSheet = sheet && sheet !== firstRegion.region;
    if (!isOtherSheet) await showRegion(firstRegion);
    for (const nextHit of hits.slice(hitIndex + 1, hitIndex + 3))
      fetchPageImage(collection.name, nextHit, { withRegions: false }).catch(() => {});
    regionRefs = await fetchDocumentRegions(collection, hit, signal);
    const renderTile = (documentRegion) =>
      createButton(
        [
          renderThumbnail(collection, { ...documentRegion, match: null }, 80),
          h(
            "small",
            {},
            documentRegion === hit ? "hit" : formatSheetNumber(documentRegion, regionRefs),
          ),
        ],
        () => showRegion(documentRegion),
        { class: "tile", title: formatPageTitle(createStoredView(documentRegion)), tabindex: -1 },
      );
    setChildren(strip, regionRefs.length > 1 && regionRefs.map(renderTile));
    strip.inert = false;
    highlightCurrentTile();
    if (isOtherSheet) await showRegion(regionRefs.find(({ region }) => region === sheet) ?? hit);
  }

  search.addEventListener("change", show);
  return element;
}

// Shows the query and a hit side by side or overlaid, in the query's coordinates.

import {
  createCenteredBox,
  createRect,
  expandBox,
  getCenter,
  getDefectContextBox,
  getLongestSide,
  toPathData,
} from "../common/boxes.js";
import { h, setChildren, svg } from "../common/dom.js";
import { Camera, createViewport } from "../common/viewport.js";
import { renderPageImage } from "../search/page-images.js";

/**
 * Return the [query, hit] transforms that align the hit with the query: by the verified match if
 * there is one, otherwise by their bounding boxes.
 */
function computeAlignment({ query, hit }, { align, quarterTurns, mirror }) {
  const [x, y] = getCenter(query.queryBox);
  const rotation = new DOMMatrix()
    .translate(x, y)
    .rotate(90 * quarterTurns)
    .translate(-x, -y);
  if (align && hit.match) {
    const [[a, c, e], [b, d, f]] = hit.match.matrix;
    return [rotation, rotation.multiply(new DOMMatrix([a, b, c, d, e, f]).inverse())];
  }
  const [hitX, hitY] = getCenter(hit.box);
  const scale = getLongestSide(query.queryBox) / getLongestSide(hit.box);
  return [
    new DOMMatrix(),
    rotation
      .translate(x, y)
      .scale(mirror ? -scale : scale, scale)
      .translate(-hitX, -hitY),
  ];
}

/** Render the matched points of one side. Corresponding points have the same hue. */
function renderMatchedPoints({ query, hit }, sideIndex) {
  const [x0, y0] = getCenter(query.queryBox);
  return hit.match.points.map((pair) => {
    const hue = (Math.atan2(pair[1] - y0, pair[0] - x0) * 180) / Math.PI;
    return svg("path", {
      class: "point",
      d: `M${pair.slice(2 * sideIndex, 2 * sideIndex + 2)}h0.01`,
      stroke: `hsl(${hue} 90% 45%)`,
    });
  });
}

export function createPanes({ profile }) {
  const camera = new Camera();
  const viewports = ["The query", "The hit"].map((name) =>
    createViewport(camera, { role: "img", "aria-label": name }),
  );
  const captions = viewports.map(() => h("figcaption"));
  const figures = viewports.map((viewport, sideIndex) =>
    h("figure", {}, viewport, captions[sideIndex]),
  );
  let fittedQueryKey = null;

  /** Render `pair`, the result of `fetchComparisonPair`, and return the two figures. */
  function show(pair, settings, signal) {
    const { query, hit } = pair;
    const matrices = computeAlignment(pair, settings);
    const renderLayer = (sideIndex, ...children) =>
      svg("g", { transform: matrices[sideIndex].toString() }, children);
    const renderPoints = (sideIndex) =>
      settings.points && hit.match && renderMatchedPoints(pair, sideIndex);
    const [queryImage, hitImage] = [query.pageImage, hit.pageImage].map((pageImage) =>
      renderPageImage(pageImage, camera, signal),
    );
    const renderHighlight = (box, outline) =>
      outline?.length
        ? svg("path", { class: "highlight", d: toPathData(outline) })
        : createRect(expandBox(box, getLongestSide(box) / 50), { class: "highlight" });
    if (settings.overlay) {
      const backgroundBox = expandBox(
        query.pageImage.box,
        20 * getLongestSide(query.pageImage.box),
      );
      // Normalize the polarity, so that the foreground is always dark.
      queryImage.classList.toggle(
        "inverted",
        profile !== "defects" && query.pageImage.hasDarkBackground,
      );
      hitImage.classList.toggle(
        "inverted",
        profile !== "defects" && hit.pageImage.hasDarkBackground,
      );
      const renderTintedLayer = (sideIndex, image, colorClass) =>
        svg(
          "g",
          { class: "overlay-layer" },
          createRect(backgroundBox, { fill: "white" }),
          renderLayer(sideIndex, image),
          createRect(backgroundBox, { class: `tint ${colorClass}` }),
        );
      setChildren(
        viewports[0],
        renderTintedLayer(0, queryImage, "query-color"),
        renderTintedLayer(1, hitImage, "hit-color"),
        renderLayer(1, renderPoints(1)),
      );
      setChildren(
        captions[0],
        h("b", { class: "query-color" }, query.name),
        " over ",
        h("b", { class: "hit-color" }, hit.name),
        ". Dark where they agree.",
      );
    } else {
      setChildren(
        viewports[0],
        renderLayer(0, queryImage, renderHighlight(query.queryBox, query.outline), renderPoints(0)),
      );
      setChildren(
        viewports[1],
        renderLayer(1, hitImage, renderHighlight(hit.box, hit.outline), renderPoints(1)),
      );
      setChildren(captions[0], query.name);
      setChildren(captions[1], hit.name);
    }
    figures[0].classList.toggle("overlay", settings.overlay);
    figures[1].hidden = settings.overlay;
    // The zoom persists between hits, so that one detail can be checked in each.
    const queryKey = JSON.stringify([query.name, query.queryBox]);
    const viewBox =
      profile === "defects"
        ? expandBox(getDefectContextBox(query.queryBox), 12)
        : createCenteredBox(getCenter(query.queryBox), 1.12 * getLongestSide(query.queryBox));
    if (queryKey !== fittedQueryKey) camera.fit(viewBox);
    fittedQueryKey = queryKey;
    return figures;
  }

  return { camera, show };
}

// Thumbnails of stored pages. They are fetched with the API key, because signed links expire.

import { buildCollectionPath, readImage } from "../state/store.js";
import {
  createRect,
  expandBox,
  getDefectContextBox,
  getLongestSide,
  toRectAttributes,
} from "./boxes.js";
import { h, setChildren, svg } from "./dom.js";

// Browsers open six connections per host, and a search must not queue behind thumbnails.
const MAX_CONCURRENT_REQUESTS = 4;

/** Fetch a thumbnail of a page or of `box`. Return its `url` and the `pageBox` that it covers. */
export async function fetchThumbnail(name, { id, page, region }, size, box = null) {
  const query = { page, size, box: box?.map(Math.round).join() };
  // The regions of a replaced image have new ids.
  const { url, headers } = await readImage(
    buildCollectionPath(name, "thumbnails", id),
    query,
    region,
  );
  return { url, pageBox: headers.get("ShapeSeek-Box").split(",").map(Number) };
}

const renderers = new WeakMap();
const pendingElements = new Set();
let activeRequestCount = 0;

const visibilityObserver = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) pendingElements.add(target);
    else pendingElements.delete(target);
  }
  processQueue();
});

function processQueue() {
  for (const element of pendingElements) {
    if (activeRequestCount >= MAX_CONCURRENT_REQUESTS) return;
    pendingElements.delete(element);
    visibilityObserver.unobserve(element);
    if (!element.isConnected) continue;
    activeRequestCount++;
    renderers
      .get(element)()
      .then(
        (content) => setChildren(element, content),
        (error) =>
          setChildren(element, h("span", { class: "muted", title: error.message }, "No image")),
      )
      .finally(() => {
        element.ariaBusy = null;
        activeRequestCount--;
        processQueue();
      });
  }
}

/** Create a placeholder that calls `render` once it is visible, unless it scrolls out first. */
export function createLazyImage(render) {
  const element = h("span", { class: "thumbnail", "aria-busy": true });
  renderers.set(element, render);
  visibilityObserver.observe(element);
  return element;
}

/** Render an image scaled to its container, with an optional `highlightBox`. */
export const renderImage = ({ url, pageBox }, highlightBox = null, viewBox = pageBox) =>
  svg(
    "svg",
    { viewBox: viewBox.join(" "), "aria-hidden": true },
    svg("image", { href: url, ...toRectAttributes(pageBox), preserveAspectRatio: "none" }),
    highlightBox &&
      createRect(expandBox(highlightBox, getLongestSide(viewBox) / 70), { class: "highlight" }),
  );

/** Render a region or hit. A defect or a matched part is highlighted within its context. */
export function renderThumbnail({ name, profile }, regionRef, size = 240) {
  const { box, match } = regionRef;
  const contextBox =
    profile === "defects"
      ? box && getDefectContextBox(box)
      : match && expandBox(box, getLongestSide(box) / 5);
  const pixelSize = Math.round(size * Math.min(devicePixelRatio, 2));
  return createLazyImage(async () =>
    renderImage(
      await fetchThumbnail(name, regionRef, pixelSize, contextBox ?? box),
      contextBox && box,
    ),
  );
}

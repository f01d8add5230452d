// Loads a page of an upload or a stored image as a `pageImage`: its size, URL and regions.

import { computeUnion, toRectAttributes } from "../common/boxes.js";
import { svg } from "../common/dom.js";
import { fetchThumbnail } from "../common/thumbnails.js";
import { getScreenScale } from "../common/viewport.js";
import { fetchImageInfo } from "../state/resources.js";
import { computeResult } from "../state/store.js";
import { loadFile } from "../state/tab-storage.js";

// Pixels per side, enough for a pane on a laptop screen.
const PREVIEW_SIZE = 1100;
const MAX_IMAGE_SIZE = 4096;
const PREVIEW_BATCH_SIZE = 8;

function fetchPreview(name, file, pages, size) {
  const form = Object.entries({ image: loadFile(file), collection: name, pages, size });
  return computeResult("preview", { form, cacheKey: JSON.stringify([name, file, pages, size]) });
}

export const hasDrawing = ({ regions }) => regions.some((region) => region.kind !== "text");

/** Fetch the thumbnail of one `page` of an upload, and the page count. Requests are batched. */
export async function fetchUploadThumbnail(name, file, page) {
  const firstPage = page - ((page - 1) % PREVIEW_BATCH_SIZE);
  const { pages, shown: previews } = await fetchPreview(
    name,
    file,
    `${firstPage}-${firstPage + PREVIEW_BATCH_SIZE - 1}`,
    160,
  );
  return { pages, ...previews[page - firstPage] };
}

/** Return up to `maxCount` page numbers after `afterPage` that are neither text nor blank. */
export async function findDrawingPages(name, file, maxCount, afterPage = 0) {
  const drawingPages = [];
  for (
    let page = afterPage + 1, lastPage = page;
    page <= lastPage && drawingPages.length < maxCount;
    page++
  ) {
    const preview = await fetchUploadThumbnail(name, file, page);
    lastPage = preview.pages;
    if (hasDrawing(preview)) drawingPages.push(page);
  }
  return drawingPages;
}

async function fetchPageAtSize(name, view, size) {
  if (view.file) {
    const {
      pages,
      shown: [page],
    } = await fetchPreview(name, view.file, view.page, size);
    return { ...page, pages, url: page.picture };
  }
  const { url, pageBox } = await fetchThumbnail(name, view, size);
  return { url, width: pageBox[2], height: pageBox[3] };
}

/** Return whether most of the image's border is dark, as around a white silhouette. */
async function detectDarkBackground(url) {
  const side = 16;
  const image = Object.assign(new Image(), { src: url });
  await image.decode();
  const context = new OffscreenCanvas(side, side).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0, side, side);
  const edges = [
    [0, 0, side, 1],
    [0, side - 1, side, 1],
    [0, 0, 1, side],
    [side - 1, 0, 1, side],
  ];
  const greenValues = edges.flatMap((edge) =>
    [...context.getImageData(...edge).data].filter((_, index) => index % 4 === 1),
  );
  return greenValues.filter((intensity) => intensity < 128).length > greenValues.length / 2;
}

/** Fetch the page of `view`. For a stored image, `withRegions` costs one more request. */
export async function fetchPageImage(name, view, { withRegions = true } = {}) {
  const [page, image] = await Promise.all([
    fetchPageAtSize(name, view, PREVIEW_SIZE),
    withRegions && !view.file && fetchImageInfo(name, view.id),
  ]);
  const storedFields = image && {
    pages: image.pages,
    regions: image.regions.filter((region) => region.page === view.page),
  };
  const fetchUrlAtSize = async (size) => (await fetchPageAtSize(name, view, size)).url;
  const hasDarkBackground = await detectDarkBackground(page.url);
  return {
    ...page,
    ...storedFields,
    hasDarkBackground,
    box: [0, 0, page.width, page.height],
    fetchUrlAtSize,
  };
}

/** Return the region that `view` references, otherwise all regions of its page. */
export function getViewRegions(view, { regions }) {
  const selectedRegions = regions.filter(({ id }) => id && id === view.region);
  return selectedRegions.length ? selectedRegions : regions;
}

/** Return the bounding box of the part of `pageImage` that `view` searches by. */
export function getQueryBox(view, pageImage) {
  const boxes = getViewRegions(view, pageImage).map(({ box }) => box);
  return view.box ?? view.painted ?? (boxes.length ? boxes.reduce(computeUnion) : pageImage.box);
}

/** Render `pageImage`, and fetch it at a higher resolution as `camera` zooms in. */
export function renderPageImage(pageImage, camera, signal) {
  const image = svg("image", {
    href: pageImage.url,
    ...toRectAttributes(pageImage.box),
    preserveAspectRatio: "none",
  });
  const side = Math.max(pageImage.width, pageImage.height);
  let size = PREVIEW_SIZE;
  const upgradeResolution = async () => {
    const requiredSize = image.isConnected ? side * getScreenScale(image) * devicePixelRatio : 0;
    if (size >= Math.min(side, MAX_IMAGE_SIZE) || requiredSize < 1.2 * size) return;
    const requestedSize = requiredSize < 2.4 * PREVIEW_SIZE ? 2 * PREVIEW_SIZE : MAX_IMAGE_SIZE;
    size = requestedSize;
    const largerImage = Object.assign(new Image(), {
      src: await pageImage.fetchUrlAtSize(requestedSize),
    });
    // Decoding before the swap avoids flicker.
    await largerImage.decode();
    if (requestedSize === size) image.setAttribute("href", largerImage.src);
  };
  camera.addEventListener("change", upgradeResolution, { signal });
  // The delay avoids the request for a page that the user only steps through.
  setTimeout(upgradeResolution, 300);
  return image;
}

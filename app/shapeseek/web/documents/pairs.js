// The best pairs of a query view and a view of a hit's document.

import { createButton, h } from "../common/dom.js";
import { getFileName } from "../common/formatting.js";
import { createLazyImage, renderImage, renderThumbnail } from "../common/thumbnails.js";
import { fetchPageImage } from "../search/page-images.js";
import { getExamples } from "../search/query.js";
import { formatFigureLabel, formatLocation } from "./citations.js";

/** Convert the `query` field of a pair to a view of `query`. */
export function getPairView(query, { view: pageIndex, id, page, box }) {
  if (id) return { id, page, box, name: getFileName(id) };
  // Uploads come first and have one page each, except a whole file, which is the only upload.
  const uploads = getExamples(query).filter(({ file }) => file);
  const { file, name } = uploads[Math.min(pageIndex, uploads.length - 1)];
  return { file, name, page, box };
}

function renderQueryThumbnail(collection, view) {
  if (!view.file) return renderThumbnail(collection, view, 80);
  return createLazyImage(async () => {
    const { url, box: pageBox } = await fetchPageImage(collection.name, view);
    return renderImage({ url, pageBox }, null, view.box);
  });
}

export function renderPairs(search, hit) {
  const { collection, query } = search;
  const formatCaption = (regionRef) => formatFigureLabel(regionRef) || `p. ${regionRef.page}`;
  const renderPair = (pair, index) => {
    const description = `Query ${formatLocation(pair.query)} and ${formatLocation(pair)}`;
    return createButton(
      [
        renderQueryThumbnail(collection, getPairView(query, pair.query)),
        renderThumbnail(collection, pair, 80),
        h("small", { class: "muted" }, formatCaption(pair.query)),
        h("small", {}, formatCaption(pair), pair.confirmed && " ✓"),
      ],
      () => search.openHit(hit, index),
      {
        class: pair.confirmed ? "pair confirmed" : "pair",
        title: `${description}: ${pair.score.toFixed(2)}${pair.confirmed ? ", confirmed" : ""}`,
        "aria-label": description,
      },
    );
  };
  const attributes = { class: "strip", role: "group", "aria-label": "Best pairs of views" };
  return hit.pairs?.length > 0 && h("div", attributes, hit.pairs.map(renderPair));
}

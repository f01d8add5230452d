// The thumbnail strip of a query file's pages.

import { createButton, h, setChildren } from "../common/dom.js";
import { enableGridNavigation } from "../common/keyboard.js";
import { showNotification } from "../common/notifications.js";
import { createLazyImage, renderImage, renderThumbnail } from "../common/thumbnails.js";
import { fetchUploadThumbnail, findDrawingPages, hasDrawing } from "./page-images.js";

export function createPageStrip(collection, view, pageCount, onSelect) {
  const renderPageThumbnail = (page) =>
    view.file
      ? createLazyImage(async () => {
          const preview = await fetchUploadThumbnail(collection.name, view.file, page);
          const image = renderImage({
            url: preview.picture,
            pageBox: [0, 0, preview.width, preview.height],
          });
          image.classList.toggle("dimmed", !hasDrawing(preview));
          return image;
        })
      : renderThumbnail(collection, { id: view.id, page }, 80);
  const tiles = Array.from({ length: pageCount }, (_, index) =>
    createButton(
      [renderPageThumbnail(index + 1), h("small", {}, index + 1)],
      () => onSelect(index + 1),
      {
        class: "tile",
        "aria-label": `Page ${index + 1}`,
      },
    ),
  );
  const strip = h("div", { class: "strip", role: "group", "aria-label": "Pages" }, tiles);
  const positionText = h("span", { class: "muted spacer" });
  let currentPage;
  const selectNextDrawing = async () => {
    const [nextPage] =
      currentPage < pageCount
        ? await findDrawingPages(collection.name, view.file, 1, currentPage)
        : [];
    if (nextPage) onSelect(nextPage);
    else showNotification("No later page has a drawing.");
  };
  const header = h(
    "div",
    { class: "row" },
    positionText,
    view.file && createButton("Next drawing ›", selectNextDrawing),
  );
  const show = (page) => {
    currentPage = page;
    setChildren(positionText, `Page ${page} of ${pageCount}`);
    tiles.forEach((tile, index) => (tile.ariaPressed = index + 1 === page));
    tiles[page - 1].scrollIntoView({ block: "nearest", inline: "center" });
  };
  return { element: [header, enableGridNavigation(strip, ".tile")], show };
}

// The query images of a saved search.

import { h } from "../common/dom.js";
import { createLazyImage, renderImage, renderThumbnail } from "../common/thumbnails.js";
import { computeResult, readBlob } from "../state/store.js";

const EXAMPLE_KIND_LABELS = { image: "Upload", like: "Like", unlike: "Unlike" };

export const renderStoredThumbnail = (collection, regionRef) =>
  regionRef.gone
    ? h("span", { class: "thumbnail muted" }, "Since deleted")
    : renderThumbnail(collection, regionRef, 160);

export function renderExamples(path, { profile, examples }, collection) {
  const renderUpload = async ({ pages, box, has_mask }, index) => {
    const [image, mask] = await Promise.all([
      readBlob(`${path}/examples/${index}`),
      has_mask ? readBlob(`${path}/examples/${index}/mask`) : null,
    ]);
    const form = Object.entries({ image, mask, profile, pages: pages[0], size: 320 });
    const [page] = (await computeResult("preview", { form })).shown;
    return renderImage(
      { url: page.picture, pageBox: [0, 0, page.width, page.height] },
      box ?? (mask && page.regions[0].box),
    );
  };
  const tiles = examples.map((example, index) => {
    const { kind, id, stored, pages, is_document } = example;
    const extent = is_document ? id : pages.length > 1 && `${pages.length} pages`;
    const image = stored
      ? renderStoredThumbnail(collection, stored)
      : createLazyImage(() => renderUpload(example, index));
    return h(
      "li",
      { class: "card", title: id },
      image,
      h(
        "span",
        { class: "caption-line" },
        [EXAMPLE_KIND_LABELS[kind], extent].filter(Boolean).join(", "),
      ),
    );
  });
  return h("ul", { class: "cards small" }, tiles);
}

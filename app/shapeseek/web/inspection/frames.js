// Stored frames: listing them by label or prediction, and storing an upload under its file name.

import { createRect } from "../common/boxes.js";
import { createButton, h } from "../common/dom.js";
import { createLazyImage, fetchThumbnail, renderImage } from "../common/thumbnails.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { buildCollectionPath, mutateResource, readResource } from "../state/store.js";

const THUMBNAIL_SIZE = 320;

/** Fetch { images, total } for the frames that pass `filter`, oldest first. */
export const fetchFrames = (name, filter, pageQuery, signal) =>
  readResource(buildCollectionPath(name, "images"), {
    query: { filter: JSON.stringify(filter), ...pageQuery },
    signal,
  });

export const fetchGoodFrames = ({ name, good_label: goodLabel }, signal) =>
  fetchFrames(name, { label: goodLabel }, { limit: 1 }, signal);

/** POST `fields` to `path` with the id `fileName`. If other content has it, the server picks one. */
export async function postFrame(path, fileName, fields) {
  try {
    return await mutateResource(path, { form: Object.entries({ ...fields, id: fileName }) });
  } catch (error) {
    if (error.code !== "id-taken") throw error;
    return mutateResource(path, { form: Object.entries(fields) });
  }
}

/** Render a whole stored page, with `highlightBoxes`, as a button that inspects it. */
export function renderFrameButton(name, { id, page, region }, highlightBoxes = []) {
  const thumbnail = createLazyImage(async () => {
    const image = renderImage(await fetchThumbnail(name, { id, page, region }, THUMBNAIL_SIZE));
    image.append(...highlightBoxes.map((box) => createRect(box, { class: "highlight" })));
    return image;
  });
  const inspect = () =>
    navigate(buildRouteHash("inspection", name, "inspect"), { id, page, name: id });
  return createButton(thumbnail, inspect, { "aria-label": `Inspect ${id}` });
}

/** Render a card for a stored page, with a caption line for each of `captions`. */
export const renderFrameCard = (name, frame, captions) =>
  h(
    "li",
    { class: "card" },
    renderFrameButton(name, frame),
    [frame.id, ...captions].map((text) =>
      h("span", { class: "caption-line" }, h("span", {}, text)),
    ),
  );

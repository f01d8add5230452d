// Descriptor visualizations: the skeleton with its primitives, or the contour with its CCMs.

import { computeIou, expandBox, getLongestSide } from "../common/boxes.js";
import { createDialogActions, h, showDialog } from "../common/dom.js";
import { createAsyncElement, renderEmptyState } from "../common/notifications.js";
import { fetchImageInfo } from "../state/resources.js";
import { buildCollectionPath, computeResult, readBlob } from "../state/store.js";
import { loadFile } from "../state/tab-storage.js";

const SKELETON = {
  title: "Skeleton",
  descriptor: "lph-8dnc",
  legend:
    "Primitives with their arms: ends are green, junctions red and corners orange. Blue lines join neighbors.",
};
const CONTOUR = {
  title: "Contour",
  descriptor: "ccm1",
  legend:
    "The contour, colored by chain code, and its two co-occurrence matrices (CCM). The most frequent pair of directions is white.",
};

export const getVisualizationConfig = ({ profile }) =>
  profile === "drawings" ? SKELETON : CONTOUR;

/** Build the form fields with which the `describe` route segments the same region again. */
async function buildRegionFields({ name, profile }, view, box) {
  // The box of a match runs along its outermost lines, which cropping would cut in half.
  const expandedBox = view.match ? expandBox(box, getLongestSide(box) / 50) : box;
  const regionFields = {
    pages: view.page,
    box: (profile === "drawings" ? expandedBox : view.cropBox)?.join(),
  };
  const mask = view.mask && loadFile(view.mask);
  if (view.file) return { ...regionFields, image: loadFile(view.file), mask };
  const [image, imageInfo] = await Promise.all([
    readBlob(buildCollectionPath(name, "originals", view.id)),
    fetchImageInfo(name, view.id),
  ]);
  if (mask || regionFields.box) return { ...regionFields, image, mask };
  if (imageInfo.has_mask)
    return {
      ...regionFields,
      image,
      mask: await readBlob(buildCollectionPath(name, "masks", view.id)),
    };
  const { kind, outline } = imageInfo.regions.find(({ id }) => id === view.region) ?? {};
  const annotationFields =
    kind === "defect" && (outline ? { polygon: JSON.stringify(outline) } : { box: box.join() });
  return { ...regionFields, image, ...annotationFields };
}

function renderDescriptorVisualization(collection, { name, view, queryBox: box }) {
  const render = async (signal) => {
    const { descriptor } = getVisualizationConfig(collection);
    const fields = {
      ...(await buildRegionFields(collection, view, box)),
      descriptor,
      profile: collection.profile,
      picture: true,
    };
    const { regions } = await computeResult("describe", {
      form: Object.entries(fields),
      signal,
    });
    const [bestRegion] = regions.sort((a, b) => computeIou(b.box, box) - computeIou(a.box, box));
    return bestRegion
      ? h("img", {
          src: bestRegion.picture,
          alt: name,
          onclick: ({ target }) => target.classList.toggle("actual-size"),
        })
      : renderEmptyState("Nothing is drawn here", "Choose another part.");
  };
  return h("figure", {}, h("figcaption", {}, name), createAsyncElement({}, "Describing…", render));
}

export function showDescriptorDialog(collection, { query, hit }) {
  const { title, legend } = getVisualizationConfig(collection);
  const sides = [
    { ...query, view: { ...query.view, cropBox: query.view.box } },
    { name: hit.name, view: hit, queryBox: hit.box },
  ];
  const figures = h(
    "div",
    { class: "descriptor-visualization" },
    sides.map((side) => renderDescriptorVisualization(collection, side)),
  );
  showDialog(title, [h("p", { class: "muted" }, legend), figures, createDialogActions("Close")], {
    class: "full",
  });
}

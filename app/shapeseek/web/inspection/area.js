// The Area screen: the region of interest, the ignore mask and the minimum defect size.

import {
  clipToPage,
  createBoxFromCorners,
  createRect,
  toPathData,
  toRectAttributes,
} from "../common/boxes.js";
import {
  createButton,
  createField,
  createForm,
  createSubmitButton,
  h,
  setChildren,
  svg,
} from "../common/dom.js";
import { formatCount } from "../common/formatting.js";
import { UserFacingError, renderEmptyState } from "../common/notifications.js";
import { toRegionReference } from "../common/region-reference.js";
import { fetchPageImage } from "../search/page-images.js";
import { hasRole } from "../state/account.js";
import { createLiveElement } from "../state/live-element.js";
import { buildCollectionPath, readResource } from "../state/store.js";
import { fetchGoodFrames } from "./frames.js";
import { fetchCollection, saveSettings } from "./model.js";

const AREAS = {
  region_of_interest: {
    title: "Region of interest",
    emptyText: "The whole frame",
    action: "Inspect this box",
  },
  ignore_mask: { title: "Ignore mask", emptyText: "Nothing is ignored", action: "Ignore this box" },
};
const BOX_FIELDS = ["X", "Y", "Width", "Height"];

/** Store `update(shapes)` of the current shapes, to keep those that another client has added. */
async function updateShapes(name, setting, update) {
  const collection = await readResource(buildCollectionPath(name), { isFresh: true });
  const shapes = update(collection[setting] ?? []);
  await saveSettings(name, { [setting]: shapes.length ? shapes : null });
}

function renderShape({ box, polygon, holes, relative }, setting, { width, height }) {
  if (box) return createRect(box, { class: setting });
  if (!polygon) return null;
  const transform = relative && `scale(${width} ${height})`;
  return svg("path", { d: toPathData([...polygon, ...(holes ?? [])]), transform, class: setting });
}

function describeShape({ box, polygon }) {
  if (box) return `${box[2]} by ${box[3]} at ${box[0]}, ${box[1]}`;
  return polygon ? "A polygon" : "A run-length mask, which is not drawn";
}

function renderShapeList(collection, setting) {
  const renderItem = (shape) => {
    const isOtherShape = (other) => JSON.stringify(other) !== JSON.stringify(shape);
    const removeShape = () =>
      updateShapes(collection.name, setting, (shapes) => shapes.filter(isOtherShape));
    return h(
      "li",
      { class: "row" },
      describeShape(shape),
      h("span", { class: "spacer" }),
      hasRole("admin") && createButton("Remove", removeShape),
    );
  };
  const { title, emptyText } = AREAS[setting];
  return h(
    "section",
    { class: "box stack", "aria-label": title },
    h("h3", { class: setting }, title),
    collection[setting]
      ? h("ul", { class: "stack" }, collection[setting].map(renderItem))
      : h("p", { class: "muted" }, emptyText),
  );
}

/** A drag on `canvas` only fills the form, so that a stray one cannot change a running line. */
function renderBoxForm(name, canvas, pageImage) {
  const inputs = BOX_FIELDS.map(() => h("input", { type: "number", min: 0 }));
  const draft = svg("g");
  const readBox = () =>
    clipToPage(
      inputs.map(({ value }) => Number(value)),
      pageImage,
    );
  const drawDraft = () => setChildren(draft, createRect(readBox(), { class: "crop-box" }));
  const showBox = (box) => {
    for (const [index, input] of inputs.entries()) input.value = box[index] ?? "";
    drawDraft();
  };
  const getPoint = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(
      canvas.getScreenCTM().inverse(),
    );
    return [x, y];
  };
  canvas.append(draft);
  canvas.classList.add("editable");
  canvas.addEventListener("pointerdown", (event) => {
    const start = getPoint(event);
    canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (move) =>
      showBox(clipToPage(createBoxFromCorners(start, getPoint(move)), pageImage));
  });
  canvas.addEventListener("lostpointercapture", () => (canvas.onpointermove = null));
  const addBox = async (setting) => {
    const box = readBox();
    if (!box[2] || !box[3])
      throw new UserFacingError(
        "The box covers none of the frame.",
        "Drag over the frame, or type a width and a height.",
      );
    await updateShapes(name, setting, (shapes) => [...shapes, { box }]);
    showBox([]);
  };
  return h(
    "section",
    { class: "box stack", oninput: drawDraft },
    h("h3", {}, "Drag a box over the frame, or type it in pixels"),
    h(
      "div",
      { class: "row" },
      inputs.map((input, index) => createField(BOX_FIELDS[index], input)),
    ),
    h(
      "div",
      { class: "row" },
      Object.entries(AREAS).map(([setting, { action }]) =>
        createButton(action, () => addBox(setting)),
      ),
    ),
  );
}

function renderSizeForm(name) {
  const saveSize = async ({ area }, form) => {
    await saveSettings(name, { min_defect_area: Number(area) });
    form.reset();
  };
  const input = h("input", { type: "number", name: "area", min: 0, required: true });
  return createForm(
    saveSize,
    { class: "row" },
    createField("New size in pixels", input),
    createSubmitButton("Save", { class: null }),
  );
}

export async function renderAreaScreen(collection, signal) {
  const { name } = collection;
  const [goodFrame] = collection.images ? (await fetchGoodFrames(collection, signal)).images : [];
  if (!goodFrame)
    return renderEmptyState("There is no good frame to draw on", "Add some under Setup.");
  const pageImage = await fetchPageImage(name, toRegionReference(goodFrame.regions[0]), {
    withRegions: false,
  });
  const storedShapes = svg("g");
  const canvas = svg(
    "svg",
    {
      class: "frame",
      viewBox: pageImage.box.join(" "),
      role: "application",
      "aria-label": "A good frame",
    },
    svg("image", {
      href: pageImage.url,
      ...toRectAttributes(pageImage.box),
      preserveAspectRatio: "none",
    }),
    storedShapes,
  );
  const renderSettings = async (loadSignal) => {
    const latest = await fetchCollection(name, loadSignal);
    const settings = Object.keys(AREAS);
    setChildren(
      storedShapes,
      settings.map((setting) =>
        latest[setting]?.map((shape) => renderShape(shape, setting, pageImage)),
      ),
    );
    return [
      settings.map((setting) => renderShapeList(latest, setting)),
      h("h3", {}, `Minimum defect size: ${formatCount(latest.min_defect_area, "pixel")}`),
    ];
  };
  const sidebar = h(
    "div",
    { class: "stack" },
    hasRole("admin") && renderBoxForm(name, canvas, pageImage),
    createLiveElement({ class: "stack" }, buildCollectionPath(name), renderSettings, signal),
    hasRole("admin") && renderSizeForm(name),
  );
  return h("div", { class: "page" }, h("div", { class: "frame-layout" }, canvas, sidebar));
}

// The editor of the active query view, in which the user crops or paints a mask.

import { createRect, expandBox, getLongestSide } from "../common/boxes.js";
import { createButton, h, setChildren, svg } from "../common/dom.js";
import { createFilePickerButton } from "../common/file-input.js";
import { REGION_NOUNS, formatCount } from "../common/formatting.js";
import { bindKeys } from "../common/keyboard.js";
import { loadContent } from "../common/notifications.js";
import { Camera, createViewport, renderZoomButtons } from "../common/viewport.js";
import { fetchImageInfo } from "../state/resources.js";
import { buildCollectionPath, readBlob } from "../state/store.js";
import { buildCropUpdate, createCropTool, getFigures } from "./crop-tool.js";
import {
  EMPTY_MASK_UPDATE,
  createMaskFromFile,
  createMaskFromRegion,
  createMaskTool,
} from "./mask-tool.js";
import { fetchPageImage, renderPageImage } from "./page-images.js";
import { createPageStrip } from "./page-strip.js";

const MAX_NUMBERED_REGIONS = 12;

async function fetchStoredMask(name, view) {
  const hasStoredMask =
    !view.file &&
    !view.mask &&
    !view.box &&
    !view.isMaskEmpty &&
    (await fetchImageInfo(name, view.id)).has_mask;
  return hasStoredMask ? readBlob(buildCollectionPath(name, "masks", view.id)) : null;
}

function renderRegionNumbers(regions, pageImage) {
  const fontSize = getLongestSide(pageImage.box) / 28;
  const renderNumber = ({ box: [x, y] }, index) =>
    svg(
      "text",
      { x: Math.min(x, pageImage.width - fontSize), y: Math.max(y - fontSize / 4, fontSize) },
      index + 1,
    );
  return svg("g", { class: "region-numbers", "font-size": fontSize }, regions.map(renderNumber));
}

function getEditorHint(profile, view, figures) {
  if (view.isMaskEmpty) return "The mask is empty. Until you paint one, the hits ignore it.";
  if (view.isDocument) return "To narrow the search, choose a figure or drag a box.";
  if (view.mask) return "Searching by your mask. Back undoes a stroke.";
  if (view.box) return "Searching by the box. Drag another to change it.";
  if (profile !== "defects") {
    const action = figures.length > 1 ? `Choose a ${REGION_NOUNS[profile]}, or drag` : "Drag";
    return `${action} a box around a part.`;
  }
  if (!view.file) return "Paint or erase to correct the mask.";
  if (!figures.length) return "No defect was detected. Paint the defect, or drag a box around it.";
  const action = figures.length > 1 ? "Choose one, or correct" : "Paint or erase to correct";
  return `${formatCount(figures.length, "defect")} detected. ${action} the mask.`;
}

/** Return { element, show(view) }. `onChange` receives each update that the user makes. */
export function createQueryEditor(collection, onChange, signal) {
  const { name, profile } = collection;
  const supportsMasks = profile === "defects";
  const camera = new Camera();
  const frame = h("div", { class: "viewport-frame" });
  const tools = h("div", { class: "tools" });
  const pages = h("div", { class: "pages" });
  const brushSizeInput = h("input", {
    type: "range",
    min: 2,
    max: 60,
    value: 12,
    "aria-label": "Brush size",
    "data-key": "size",
  });
  let mode = supportsMasks ? "Paint" : "Box";
  let current = {};
  let strip = null;
  let cropTool = null;
  let maskTool = null;

  const label =
    "The query image. Arrow keys move a box, Shift resizes it, and Enter searches by it.";
  const viewport = createViewport(
    camera,
    { tabindex: 0, role: "application", "aria-label": label, "data-key": "viewport" },
    (start) => (mode === "Box" ? cropTool : maskTool).tool(start),
  );
  const enlargeButton = createButton(
    "Enlarge",
    () => (enlargeButton.ariaPressed = enlargeButton.ariaPressed !== "true"),
    {
      class: "enlarge",
      "aria-pressed": false,
    },
  );
  const viewportControls = h(
    "div",
    { class: "viewport-controls" },
    renderZoomButtons(camera),
    enlargeButton,
  );

  function renderBrushTools() {
    const modeButtons = ["Paint", "Erase", "Box"].map((buttonMode) => {
      const selectMode = () => {
        mode = buttonMode;
        for (const other of modeButtons) other.ariaPressed = other.textContent === mode;
      };
      return createButton(buttonMode, selectMode, {
        "aria-pressed": buttonMode === mode,
        "data-key": buttonMode,
      });
    });
    const clearButton = createButton(
      "Clear mask",
      () => {
        onChange(EMPTY_MASK_UPDATE);
        modeButtons[0].click();
      },
      {
        title: "Clear the mask and paint a new one",
        "data-key": "clear",
      },
    );
    return h(
      "div",
      { class: "row" },
      h("span", { class: "button-group" }, modeButtons),
      brushSizeInput,
      clearButton,
    );
  }

  async function selectRegion(pageImage, region) {
    // A defect in an upload is queried by its outline, since a box would be used as the mask.
    const useOutline = supportsMasks && region?.outline && !region.id;
    onChange(
      useOutline ? await createMaskFromRegion(pageImage, region) : buildCropUpdate({ region }),
    );
  }

  function renderRegionTools(pageImage, numberedRegions, selectedBox) {
    const createRegionButton = (text, region, title) =>
      createButton(text, () => selectRegion(pageImage, region), {
        "aria-pressed":
          !current.isMaskEmpty &&
          !current.isDocument &&
          String(region?.box) === String(selectedBox),
        "aria-label": title,
        "data-key": `region-${text}`,
      });
    const onMaskFile = async ([file]) => onChange(await createMaskFromFile(pageImage, file));
    return h(
      "div",
      { class: "row" },
      createRegionButton(supportsMasks ? "As detected" : "Whole page", null),
      h(
        "span",
        { class: "button-group" },
        numberedRegions.map((region, index) =>
          createRegionButton(index + 1, region, `Only ${REGION_NOUNS[profile]} ${index + 1}`),
        ),
      ),
      h("span", { class: "spacer" }),
      supportsMasks &&
        createFilePickerButton("Mask file", onMaskFile, { multiple: false, "data-key": "mask" }),
    );
  }

  async function renderView(view, loadSignal) {
    const [pageImage, storedMask] = await Promise.all([
      fetchPageImage(name, view),
      supportsMasks && fetchStoredMask(name, view),
    ]);
    const getBrush = () => ({ erase: mode === "Erase", size: Number(brushSizeInput.value) });
    const nextMaskTool =
      supportsMasks && (await createMaskTool(pageImage, view, storedMask, getBrush, onChange));
    loadSignal.throwIfAborted();
    const figures = getFigures(pageImage);
    const numberedRegions = figures.length > 1 ? figures.slice(0, MAX_NUMBERED_REGIONS) : [];
    const selectedFigure =
      figures.length > 1 ? figures.find(({ id }) => id && id === view.region) : undefined;
    const selectedBox = view.box ?? view.painted ?? selectedFigure?.box;
    cropTool = createCropTool(pageImage, view.mask ? null : selectedBox, onChange, (region) =>
      selectRegion(pageImage, region),
    );
    maskTool = nextMaskTool;
    const source = view.file ?? view.id;
    if (source !== current.source) {
      strip =
        pageImage.pages > 1
          ? createPageStrip(collection, view, pageImage.pages, (page) =>
              // Turning the pages of a whole document does not narrow the search.
              onChange(current.isDocument ? { page } : { ...buildCropUpdate({}), page }),
            )
          : null;
      setChildren(pages, strip?.element);
    }
    strip?.show(view.page);
    if (source !== current.source || view.page !== current.page)
      camera.fit(expandBox(pageImage.box, getLongestSide(pageImage.box) / 100));
    current = {
      source,
      page: view.page,
      isMaskEmpty: view.isMaskEmpty,
      isDocument: view.isDocument,
    };
    element.classList.remove("page-loading");
    const outlines = supportsMasks
      ? []
      : figures.map((figure) => createRect(figure.box, { class: "detected-region" }));
    setChildren(
      viewport,
      renderPageImage(pageImage, camera, loadSignal),
      outlines,
      maskTool?.layer,
      cropTool.layer,
      renderRegionNumbers(numberedRegions, pageImage),
    );
    bindKeys({ ...cropTool.keys, ...camera.keys }, { target: viewport, signal: loadSignal });
    setChildren(
      tools,
      supportsMasks && renderBrushTools(),
      renderRegionTools(pageImage, numberedRegions, selectedBox),
      h("p", { class: "muted" }, getEditorHint(profile, view, figures)),
    );
    return [viewport, viewportControls];
  }

  const element = h("div", { class: "editor" }, pages, frame, tools);
  function show(view) {
    // Input is disabled while another page or an empty mask loads: it would apply to the old one.
    element.classList.toggle(
      "page-loading",
      (view.file ?? view.id) !== current.source ||
        view.page !== current.page ||
        Boolean(view.isMaskEmpty),
    );
    return loadContent(
      frame,
      current.source ? null : "Loading the image…",
      (loadSignal) => renderView(view, loadSignal),
      signal,
    );
  }

  return { element, show };
}

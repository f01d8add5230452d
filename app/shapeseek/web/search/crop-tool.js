// Selects a part of the query page: a detected figure, or a box set by pointer or keyboard.

import {
  clipToPage,
  createBoxFromCorners,
  createCenteredBox,
  createRect,
  getCenter,
} from "../common/boxes.js";
import { setChildren, svg } from "../common/dom.js";
import { getScreenScale } from "../common/viewport.js";

const MIN_DRAG_PIXELS = 5;
// Relative to the page size.
const KEY_STEP_FRACTION = 1 / 50;

export const getFigures = ({ regions }) =>
  regions.filter(({ kind }) => !["sheet", "text", "picture"].includes(kind));

/** Return the update that restricts a view to `region`, to `box`, or by default to its page. */
export function buildCropUpdate({ region = null, box = null }) {
  // A stored region is queried by id, which preserves its mask and reuses its stored vectors.
  return {
    region: region?.id,
    box: region?.id ? null : (region?.box ?? box),
    mask: null,
    painted: null,
    isMaskEmpty: false,
    isDocument: false,
  };
}

/** Return the SVG `layer` of the selection, its viewport `tool` and its keyboard `keys`. */
export function createCropTool(pageImage, initialBox, onChange, onSelectRegion) {
  const layer = svg("g");
  let box = initialBox;
  const drawBox = (nextBox) => {
    box = nextBox;
    const hole = box && `M${box[0]} ${box[1]}h${box[2]}v${box[3]}h${-box[2]}z`;
    const shade =
      box &&
      svg("path", {
        class: "crop-shade",
        d: `M0 0H${pageImage.width}V${pageImage.height}H0z${hole}`,
      });
    setChildren(layer, shade, box && createRect(box, { class: "crop-box" }));
  };
  const selectRegionAt = ([x, y]) => {
    const containsPoint = ({ box: [left, top, width, height] }) =>
      x >= left && y >= top && x <= left + width && y <= top + height;
    const [region] = getFigures(pageImage)
      .filter(containsPoint)
      .sort((a, b) => a.box[2] * a.box[3] - b.box[2] * b.box[3]);
    if (region) onSelectRegion(region);
  };
  const tool = (start) => ({
    move: (point) => drawBox(clipToPage(createBoxFromCorners(start, point), pageImage)),
    end(point) {
      const draggedBox = createBoxFromCorners(start, point);
      const clippedBox = clipToPage(draggedBox, pageImage);
      drawBox(initialBox);
      if (Math.max(draggedBox[2], draggedBox[3]) * getScreenScale(layer) < MIN_DRAG_PIXELS)
        selectRegionAt(point);
      else if (clippedBox[2] && clippedBox[3]) onChange(buildCropUpdate({ box: clippedBox }));
    },
  });
  const createArrowHandler = (xDirection, yDirection) => (event) => {
    const [x, y, width, height] =
      box ?? createCenteredBox(getCenter(pageImage.box), pageImage.width / 2, pageImage.height / 2);
    const [dx, dy] = [
      xDirection * pageImage.width * KEY_STEP_FRACTION,
      yDirection * pageImage.height * KEY_STEP_FRACTION,
    ];
    const nextBox = event.shiftKey
      ? [x, y, width + dx, height + dy]
      : [x + dx, y + dy, width, height];
    const clippedBox = clipToPage(nextBox, pageImage);
    if (clippedBox[2] && clippedBox[3]) drawBox(clippedBox);
  };
  const keys = {
    ArrowLeft: createArrowHandler(-1, 0),
    ArrowRight: createArrowHandler(1, 0),
    ArrowUp: createArrowHandler(0, -1),
    ArrowDown: createArrowHandler(0, 1),
    Enter: () => onChange(buildCropUpdate({ box })),
    Delete: () => onChange(buildCropUpdate({})),
  };
  drawBox(initialBox);
  return { layer, tool, keys };
}

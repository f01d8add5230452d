// Box geometry. A box is [x, y, width, height] in page pixels.

import { svg } from "./dom.js";

export const getCenter = ([x, y, width, height]) => [x + width / 2, y + height / 2];

export const getLongestSide = ([, , width, height]) => Math.max(width, height);

export const createCenteredBox = ([x, y], width, height = width) => [
  x - width / 2,
  y - height / 2,
  width,
  height,
];

export const expandBox = (box, margin) =>
  createCenteredBox(getCenter(box), box[2] + 2 * margin, box[3] + 2 * margin);

export const createBoxFromCorners = ([x0, y0], [x1, y1]) => [
  Math.min(x0, x1),
  Math.min(y0, y1),
  Math.abs(x1 - x0),
  Math.abs(y1 - y0),
];

export function computeUnion(a, b) {
  const getEnd = (axis) => Math.max(a[axis] + a[axis + 2], b[axis] + b[axis + 2]);
  return createBoxFromCorners([Math.min(a[0], b[0]), Math.min(a[1], b[1])], [getEnd(0), getEnd(1)]);
}

/** Clip a box to `page` and round it to whole pixels. The width or height may become 0. */
export function clipToPage([x, y, width, height], page) {
  const clamp = (value, maximum) => Math.round(Math.min(Math.max(value, 0), maximum));
  const clampPoint = (pointX, pointY) => [clamp(pointX, page.width), clamp(pointY, page.height)];
  return createBoxFromCorners(clampPoint(x, y), clampPoint(x + width, y + height));
}

export function computeIou(a, b) {
  const getOverlapLength = (axis) =>
    Math.max(
      Math.min(a[axis] + a[axis + 2], b[axis] + b[axis + 2]) - Math.max(a[axis], b[axis]),
      0,
    );
  const intersectionArea = getOverlapLength(0) * getOverlapLength(1);
  return intersectionArea / (a[2] * a[3] + b[2] * b[3] - intersectionArea);
}

/** Expand `box` to include context, because a defect can be only a few pixels wide. */
export const getDefectContextBox = (box) =>
  createCenteredBox(getCenter(box), Math.max(1.25 * getLongestSide(box), 96));

export const toRectAttributes = ([x, y, width, height]) => ({ x, y, width, height });

export const createRect = (box, attributes) =>
  svg("rect", { ...toRectAttributes(box), ...attributes });

/** Convert polygon `rings`, each [x, y, x, y, ...], to SVG path data. */
export const toPathData = (rings) => rings.map((ring) => `M${ring.join(" ")}Z`).join("");

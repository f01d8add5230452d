// Mask painting, starting from the existing mask or from the detected regions.

import { createBoxFromCorners, toPathData, toRectAttributes } from "../common/boxes.js";
import { h, svg } from "../common/dom.js";
import { UserFacingError } from "../common/notifications.js";
import { getScreenScale } from "../common/viewport.js";
import { loadFile, storeFile } from "../state/tab-storage.js";
import { getViewRegions } from "./page-images.js";

const MASK_COLOR = [255, 110, 0];
export const EMPTY_MASK_UPDATE = { mask: null, painted: null, box: null, isMaskEmpty: true };

function createMaskContext({ width, height }) {
  const context = h("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
  context.fillStyle = context.strokeStyle = `rgb(${MASK_COLOR})`;
  return context;
}

/** Binarize the alpha channel by `isForeground`. Return the foreground's bounding box, or null. */
function binarizeMask(context, isForeground) {
  const { width, height } = context.canvas;
  const imageData = context.getImageData(0, 0, width, height);
  const { data } = imageData;
  let left = width;
  let top = height;
  let right = 0;
  let bottom = 0;
  for (let offset = 0; offset < data.length; offset += 4) {
    data[offset + 3] = isForeground(data, offset) ? 255 : 0;
    if (!data[offset + 3]) continue;
    data.set(MASK_COLOR, offset);
    const x = (offset / 4) % width;
    const y = Math.floor(offset / 4 / width);
    left = Math.min(left, x);
    top = Math.min(top, y);
    right = Math.max(right, x + 1);
    bottom = Math.max(bottom, y + 1);
  }
  context.putImageData(imageData, 0, 0);
  return right ? createBoxFromCorners([left, top], [right, bottom]) : null;
}

/** Draw a mask `file`, thresholded at half its maximum intensity, as the server does. */
async function drawMaskFile(context, file) {
  const hint = "Choose a PNG of the image's size, white on the defect.";
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new UserFacingError("The browser cannot read that mask.", hint);
  });
  if (bitmap.width !== context.canvas.width || bitmap.height !== context.canvas.height) {
    throw new UserFacingError(
      `The mask is ${bitmap.width} × ${bitmap.height} pixels; expected ${context.canvas.width} × ${context.canvas.height}.`,
      hint,
    );
  }
  context.drawImage(bitmap, 0, 0);
  const getIntensity = (data, offset) =>
    Math.max(data[offset], data[offset + 1], data[offset + 2]) * data[offset + 3];
  const { data } = context.getImageData(0, 0, bitmap.width, bitmap.height);
  let maxIntensity = 0;
  for (let offset = 0; offset < data.length; offset += 4)
    maxIntensity = Math.max(maxIntensity, getIntensity(data, offset));
  return binarizeMask(context, (pixels, offset) => getIntensity(pixels, offset) > maxIntensity / 2);
}

/** Return the update that sets the canvas as a view's mask. A null `maskBox` means that it is empty. */
async function buildMaskUpdate(context, maskBox) {
  if (!maskBox) return EMPTY_MASK_UPDATE;
  const opaqueContext = createMaskContext(context.canvas);
  opaqueContext.fillStyle = "black";
  opaqueContext.fillRect(0, 0, context.canvas.width, context.canvas.height);
  opaqueContext.drawImage(context.canvas, 0, 0);
  // `toBlob` is slower, because it waits until the browser is idle.
  const png = atob(opaqueContext.canvas.toDataURL().split(",")[1]);
  const mask = await storeFile(new Blob([Uint8Array.from(png, (byte) => byte.charCodeAt(0))]));
  return { mask, painted: maskBox, box: null, isMaskEmpty: false };
}

function drawOutlines(context, regions) {
  const path = new Path2D(toPathData(regions.flatMap((region) => region.outline ?? [])));
  // Outlines pass through pixel centers.
  context.translate(0.5, 0.5);
  context.fill(path);
  context.stroke(path);
  context.resetTransform();
}

const isOpaque = (data, offset) => data[offset + 3] > 127;

export function createMaskFromRegion(pageImage, region) {
  const context = createMaskContext(pageImage);
  drawOutlines(context, [region]);
  return buildMaskUpdate(context, binarizeMask(context, isOpaque));
}

export async function createMaskFromFile(pageImage, file) {
  const context = createMaskContext(pageImage);
  const maskBox = await drawMaskFile(context, file);
  if (!maskBox)
    throw new UserFacingError("That mask is empty.", "Choose one that is white on the defect.");
  return buildMaskUpdate(context, maskBox);
}

/**
 * Return the SVG `layer` of the mask, and a viewport `tool` that paints or erases.
 * `storedMask` is the mask file of a stored image, which is used if `view` has no mask.
 */
export async function createMaskTool(pageImage, view, storedMask, getBrush, onChange) {
  const context = createMaskContext(pageImage);
  const file = view.mask ? loadFile(view.mask) : storedMask;
  // Only the server may be able to decode a stored mask. Painting then starts from an empty one.
  if (file) await drawMaskFile(context, file).catch(() => {});
  else if (!view.box && !view.isMaskEmpty) drawOutlines(context, getViewRegions(view, pageImage));
  const image = svg("image", {
    href: context.canvas.toDataURL(),
    ...toRectAttributes(pageImage.box),
    class: "mask",
  });
  const layer = svg("g", {}, image);
  const tool = (start) => {
    const { erase, size } = getBrush();
    const width = Math.max(size / getScreenScale(layer), 1.5);
    let pathData = `M${start}l0 0.01`;
    const line = svg("path", {
      d: pathData,
      class: erase ? "stroke erasing" : "stroke",
      "stroke-width": width,
    });
    layer.append(line);
    return {
      move: (point) => {
        pathData += `L${point}`;
        line.setAttribute("d", pathData);
      },
      async end() {
        const globalCompositeOperation = erase ? "destination-out" : "source-over";
        Object.assign(context, {
          globalCompositeOperation,
          lineWidth: width,
          lineCap: "round",
          lineJoin: "round",
        });
        context.stroke(new Path2D(pathData));
        onChange(await buildMaskUpdate(context, binarizeMask(context, isOpaque)));
      },
    };
  };
  return { layer, tool };
}

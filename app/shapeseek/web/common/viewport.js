// An SVG viewport with zoom and pan. Viewports that share a camera move together.

import { createCenteredBox, getCenter } from "./boxes.js";
import { createButton, h, svg } from "./dom.js";

const ZOOM_STEP = 1.4;
// Relative to the visible size.
const PAN_STEP = 0.1;
// Relative to the fitted size.
const MIN_ZOOM = 0.1;
const MAX_ZOOM = 60;

/** The visible `box` in page coordinates. Dispatches "change". */
export class Camera extends EventTarget {
  fittedBox = [0, 0, 1, 1];
  box = this.fittedBox;

  #setBox(box) {
    this.box = box;
    this.dispatchEvent(new Event("change"));
  }

  fit(box = this.fittedBox) {
    this.fittedBox = box;
    this.#setBox(box);
  }

  zoom(factor, [x, y] = getCenter(this.box)) {
    const [width, height] = [this.box[2] / factor, this.box[3] / factor];
    const zoom = this.fittedBox[2] / width;
    if (zoom < MIN_ZOOM || zoom > MAX_ZOOM) return;
    const [centerX, centerY] = getCenter(this.box);
    this.#setBox(
      createCenteredBox([x + (centerX - x) / factor, y + (centerY - y) / factor], width, height),
    );
  }

  pan(dx, dy) {
    this.#setBox([this.box[0] + dx, this.box[1] + dy, this.box[2], this.box[3]]);
  }

  get panKeys() {
    const createPanHandler = (x, y) => () =>
      this.pan(x * PAN_STEP * this.box[2], y * PAN_STEP * this.box[3]);
    return {
      "Shift+ArrowLeft": createPanHandler(-1, 0),
      "Shift+ArrowRight": createPanHandler(1, 0),
      "Shift+ArrowUp": createPanHandler(0, -1),
      "Shift+ArrowDown": createPanHandler(0, 1),
    };
  }

  get keys() {
    const zoomIn = () => this.zoom(ZOOM_STEP);
    return { "+": zoomIn, "=": zoomIn, "-": () => this.zoom(1 / ZOOM_STEP), 0: () => this.fit() };
  }
}

export function renderZoomButtons({ keys }) {
  const createZoomButton = (label, key, title) =>
    createButton(label, keys[key], { title, "aria-label": title });
  const buttons = [
    createZoomButton("−", "-", "Zoom out"),
    createZoomButton("Fit", 0, "Zoom to fit"),
    createZoomButton("+", "+", "Zoom in"),
  ];
  return h("span", { class: "button-group" }, buttons);
}

/**
 * Dragging pans, unless `tool` is given: a function that takes the drag's start point and returns
 * `move` and `end` handlers. Shift or the middle button then pans.
 */
export function createViewport(camera, attributes, tool = null) {
  const element = svg("svg", { class: tool ? "viewport has-tool" : "viewport", ...attributes });
  const updateViewBox = () => element.setAttribute("viewBox", camera.box.join(" "));
  const toPagePoint = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(
      element.getScreenCTM().inverse(),
    );
    return [x, y];
  };
  const startPan = ([x0, y0]) => ({ move: ([x, y]) => camera.pan(x0 - x, y0 - y), end() {} });
  let drag = null;
  element.onpointerdown = (event) => {
    if (event.button > 1) return;
    element.setPointerCapture(event.pointerId);
    const startDrag = tool && !event.shiftKey && event.button === 0 ? tool : startPan;
    drag = startDrag(toPagePoint(event));
  };
  element.onpointermove = (event) => drag?.move(toPagePoint(event));
  element.onpointerup = (event) => {
    drag?.end(toPagePoint(event));
    drag = null;
  };
  element.onpointercancel = () => (drag = null);
  const onWheel = (event) => {
    event.preventDefault();
    camera.zoom(ZOOM_STEP ** Math.min(Math.max(-event.deltaY / 120, -1), 1), toPagePoint(event));
  };
  element.addEventListener("wheel", onWheel, { passive: false });
  camera.addEventListener("change", updateViewBox);
  updateViewBox();
  return element;
}

/** Return the number of screen pixels per page pixel at `element`. */
export function getScreenScale(element) {
  const { a, b } = element.getScreenCTM();
  return Math.hypot(a, b);
}

// Loading, empty and error states, and notifications.

import { createButton, h, setChildren } from "./dom.js";
import { waitForClick } from "./timing.js";

const NOTIFICATION_DURATION_MS = 9000;

/** An error with a `hint` that the user can act on, such as a problem response from the API. */
export class UserFacingError extends Error {
  constructor(detail, hint) {
    super(detail);
    this.hint = hint;
  }
}

export const renderLoadingState = (message) =>
  h("p", { class: "status-message loading", role: "status" }, message);

export const renderEmptyState = (title, hint, ...actions) =>
  h(
    "div",
    { class: "status-message" },
    h("h2", {}, title),
    h("p", {}, hint),
    h("div", { class: "row" }, actions),
  );

const renderErrorState = ({ message, hint }, action) =>
  Object.assign(renderEmptyState(message, hint, action), {
    className: "status-message load-error",
    role: "alert",
  });

/** Show a notification in place of the previous one. It expires unless `failed` or `action` is set. */
export function showNotification(message, { action, failed = false } = {}) {
  const close = () => element.remove();
  const element = h(
    "div",
    { class: failed ? "notification failed" : "notification", role: failed && "alert" },
    h("span", {}, message),
    action &&
      createButton(action.label, () => {
        close();
        return action.run();
      }),
    createButton("×", close, { "aria-label": "Dismiss" }),
  );
  setChildren(document.getElementById("notifications"), element);
  if (!failed && !action) setTimeout(close, NOTIFICATION_DURATION_MS);
}

/** Display `error`. Return false if it is a programming error, which belongs in the console. */
export function reportError(error) {
  if (error?.name === "AbortError") return true;
  const isUserFacing = error instanceof UserFacingError;
  const message = isUserFacing
    ? `${error.message} ${error.hint}`
    : "An unexpected error occurred. Reload the page to continue.";
  // A modal dialog would cover a notification.
  const form = document.querySelector("dialog[open] form");
  if (form) {
    form.querySelector(".error")?.remove();
    form.lastElementChild.before(h("p", { class: "error", role: "alert" }, message));
  } else {
    showNotification(message, { failed: true });
  }
  return isUserFacing;
}

const loadControllers = new WeakMap();

/**
 * Fill `element` with the result of `render(signal)`, or with its error and a retry button, and
 * return whether it succeeded. A later call for the same element aborts this one. If `loadingText`
 * is null, the old content stays during loading.
 */
export async function loadContent(element, loadingText, render, parentSignal) {
  loadControllers.get(element)?.abort();
  const controller = new AbortController();
  loadControllers.set(element, controller);
  const signal = parentSignal
    ? AbortSignal.any([controller.signal, parentSignal])
    : controller.signal;
  if (loadingText) setChildren(element, renderLoadingState(loadingText));
  element.ariaBusy = "true";
  try {
    const content = await render(signal);
    await waitForClick();
    if (!signal.aborted) setChildren(element, content);
  } catch (error) {
    if (signal.aborted) return false;
    if (!(error instanceof UserFacingError)) throw error;
    const retryButton = createButton("Try again", () =>
      loadContent(element, loadingText, render, parentSignal),
    );
    setChildren(element, renderErrorState(error, retryButton));
    return false;
  } finally {
    if (!controller.signal.aborted) element.ariaBusy = null;
  }
  return !signal.aborted;
}

/** Create an element whose content is loaded by `loadContent`. */
export function createAsyncElement(attributes, loadingText, render, signal) {
  const element = h("div", attributes);
  loadContent(element, loadingText, render, signal);
  return element;
}

// Routing by URL fragment, as in #/collections/patents/map.

import { loadPrincipal } from "../state/account.js";
import { clearCaches } from "../state/store.js";
import { generateId, readSessionValue, writeSessionValue } from "../state/tab-storage.js";
import { loadContent } from "./notifications.js";

let renderRoute;

export const buildRouteHash = (...path) => `#/${path.map(encodeURIComponent).join("/")}`;

// A page cannot erase its history entries, so they hold only keys into session storage.
export const getRouteState = () =>
  typeof history.state === "string" ? readSessionValue(history.state) : null;

/** Replace the state of the current history entry, without rendering. */
export function setRouteState(state) {
  const key = typeof history.state === "string" ? history.state : `route.${generateId()}`;
  writeSessionValue(key, state);
  history.replaceState(key, "");
}

/** Navigate to `target`. Back and reload restore `state`. */
export function navigate(target, state = null, { replace = false } = {}) {
  if (replace) history.replaceState(history.state, "", target);
  else history.pushState(null, "", target);
  setRouteState(state);
  return renderRoute();
}

/**
 * Each of `views` is called with `path`, a `signal` that aborts when the user leaves it, and
 * `subscribe`, which registers a listener for history state changes that replaces re-rendering.
 */
export function startRouter(main, views) {
  let currentHash = null;
  let stateListener = null;
  renderRoute = () => {
    if (stateListener && location.hash === currentHash) return stateListener();
    currentHash = location.hash;
    stateListener = null;
    clearCaches();
    const [firstSegment, ...path] = currentHash.split("/").slice(1).filter(Boolean);
    const section = Object.hasOwn(views, firstSegment) ? firstSegment : "search";
    for (const anchor of document.querySelectorAll("header nav a")) {
      anchor.ariaCurrent = anchor.hash === buildRouteHash(section) ? "page" : null;
      if (anchor.ariaCurrent) document.title = `${anchor.textContent} · ShapeSeek`;
    }
    for (const dialog of document.querySelectorAll("dialog:not([closedby])")) dialog.close();
    // A notification refers to the previous view.
    document.querySelector(".notification")?.remove();
    return loadContent(main, "Loading…", async (signal) => {
      await loadPrincipal();
      signal.throwIfAborted();
      const subscribe = (listener) => {
        if (!signal.aborted) stateListener = listener;
      };
      return views[section]({ path, signal, subscribe });
    });
  };
  addEventListener("popstate", renderRoute);
  return renderRoute();
}

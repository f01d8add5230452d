// Elements that always show the server's current state.

import { h } from "../common/dom.js";
import { loadContent } from "../common/notifications.js";
import { watchTopics } from "./store.js";

/** Create an element that holds the result of `render(signal)`, again after `topics` change. */
export function createLiveElement(attributes, topics, render, signal, loadingText = "Loading…") {
  const element = h("div", attributes);
  loadContent(element, loadingText, render, signal);
  watchTopics(topics, () => loadContent(element, null, render, signal), signal);
  return element;
}

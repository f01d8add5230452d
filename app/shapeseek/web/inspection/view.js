// The Inspection section of one collection. The keys of `SCREENS` appear in URLs.

import { h } from "../common/dom.js";
import { createAsyncElement, renderEmptyState } from "../common/notifications.js";
import { buildRouteHash } from "../common/router.js";
import { createLiveElement } from "../state/live-element.js";
import { buildCollectionPath } from "../state/store.js";
import { renderAreaScreen } from "./area.js";
import { renderDriftScreen } from "./drift.js";
import { renderInspectScreen } from "./inspect.js";
import { fetchCollection, renderModelStatus } from "./model.js";
import { renderReviewScreen } from "./review-queue.js";
import { renderSetupScreen } from "./setup.js";
import { renderThresholdScreen } from "./threshold.js";
import { renderVersionsScreen } from "./versions.js";

const SCREENS = {
  setup: { title: "Setup", render: renderSetupScreen },
  inspect: { title: "Inspect", render: renderInspectScreen },
  review: { title: "Review", render: renderReviewScreen },
  threshold: { title: "Threshold", render: renderThresholdScreen, needsModel: true },
  area: { title: "Area", render: renderAreaScreen },
  versions: { title: "Versions", render: renderVersionsScreen },
  drift: { title: "Drift", render: renderDriftScreen, needsModel: true },
};

const renderMissingModel = (name) =>
  renderEmptyState(
    "There is no anomaly model yet",
    "It is trained on good frames.",
    h(
      "a",
      { class: "button primary", href: buildRouteHash("inspection", name, "setup") },
      "Set it up",
    ),
  );

export async function renderInspection({ path: [name, requestedScreen], signal }) {
  const collection = await fetchCollection(name, signal);
  if (collection.profile !== "defects")
    return renderEmptyState(
      `${name} is not an inspection collection`,
      "Its profile is not “defects”.",
    );
  const defaultScreen = collection.anomaly_model ? "inspect" : "setup";
  const screen = Object.hasOwn(SCREENS, requestedScreen) ? requestedScreen : defaultScreen;
  const { render, needsModel } = SCREENS[screen];
  const renderIfTrained = async (loadSignal) => {
    const latest = await fetchCollection(name, loadSignal);
    return latest.anomaly_model ? render(latest, loadSignal) : renderMissingModel(name);
  };
  const renderScreen = (loadSignal) =>
    needsModel && !collection.anomaly_model
      ? createLiveElement({}, buildCollectionPath(name), renderIfTrained, loadSignal)
      : render(collection, loadSignal);
  const renderStatus = (loadSignal) => renderModelStatus(name, loadSignal);
  const renderLink = ([key, { title }]) =>
    h(
      "a",
      {
        href: buildRouteHash("inspection", name, key),
        "aria-current": key === screen ? "page" : null,
      },
      title,
    );
  return h(
    "div",
    { class: "collection inspection" },
    h(
      "div",
      { class: "row toolbar" },
      h("h1", {}, name),
      createLiveElement(
        { class: "model-status muted" },
        buildCollectionPath(name),
        renderStatus,
        signal,
        null,
      ),
      h("span", { class: "spacer" }),
      h("a", { class: "button", href: buildRouteHash("collections", name) }, "Browse it"),
    ),
    h(
      "nav",
      { class: "tabs", "aria-label": "Inspection" },
      Object.entries(SCREENS).map(renderLink),
    ),
    createAsyncElement({ class: "tab" }, "Loading…", renderScreen, signal),
  );
}

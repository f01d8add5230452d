// The page of one collection, with its import and review tabs. The keys of `TABS` appear in URLs.

import { confirmDeletion, createButton, createField, h, setChildren } from "../common/dom.js";
import { addDropHandler } from "../common/file-input.js";
import { formatCount } from "../common/formatting.js";
import { createAsyncElement, renderEmptyState, showNotification } from "../common/notifications.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { hasRole } from "../state/account.js";
import { fetchFields } from "../state/resources.js";
import { buildCollectionPath, mutateResource, readResource, watchTopics } from "../state/store.js";
import { renderBrowseTab } from "./browse.js";
import { listDroppedFiles } from "./directories.js";
import { promptForImport } from "./import-dialog.js";
import { renderImportTab } from "./import.js";
import { renderMapTab } from "./map.js";
import {
  renderClustersTab,
  renderDuplicatesTab,
  renderLabelIssuesTab,
  renderOutliersTab,
} from "./review.js";

const TABS = {
  browse: { title: "Browse", render: renderBrowseTab },
  map: { title: "Map", render: renderMapTab },
  duplicates: { title: "Duplicates", render: renderDuplicatesTab, profiles: ["drawings"] },
  novel: { title: "Novel", render: renderOutliersTab, profiles: ["defects", "shapes"] },
  doubts: { title: "Label issues", render: renderLabelIssuesTab },
  clusters: { title: "Clusters", render: renderClustersTab },
  import: { title: "Import", render: renderImportTab, role: "write" },
};

function promptForDeletion({ name, images }) {
  const deleteCollection = async () => {
    await mutateResource(buildCollectionPath(name), { method: "DELETE" });
    await navigate(buildRouteHash("collections"), null, { replace: true });
    showNotification(`Deleted ${name}.`);
  };
  const nameInput = h("input", {
    required: true,
    pattern: name.replaceAll(".", "\\."),
    autocomplete: "off",
  });
  const warning = `Its ${formatCount(images, "image")} and their labels will be permanently deleted.`;
  confirmDeletion(
    `Delete ${name}?`,
    warning,
    deleteCollection,
    createField("Type its name to confirm", nameInput),
  );
}

const formatCollectionSummary = ({ profile, documents, images, regions, frozen }) =>
  [
    profile,
    documents && formatCount(documents, "document"),
    formatCount(images, "image"),
    formatCount(regions, "region"),
    frozen && "frozen",
  ]
    .filter(Boolean)
    .join(" · ");

export async function renderCollection({ path: [name, requestedTab], signal }) {
  const [collection, fields] = await Promise.all([
    readResource(buildCollectionPath(name), { signal }),
    fetchFields(name, signal),
  ]);
  const tabs = Object.entries(TABS).filter(
    ([, { profiles, role = "read" }]) =>
      hasRole(role) && (profiles?.includes(collection.profile) ?? true),
  );
  const defaultTab = collection.images || !hasRole("write") ? "browse" : "import";
  const tab = tabs.some(([key]) => key === requestedTab) ? requestedTab : defaultTab;
  const summary = h("span", { class: "muted" }, formatCollectionSummary(collection));
  const refreshSummary = async () => {
    const latest = await readResource(buildCollectionPath(name), { signal }).catch(() => null);
    setChildren(summary, latest && formatCollectionSummary(latest));
  };
  watchTopics(buildCollectionPath(name), refreshSummary, signal);
  const renderTab = (loadSignal) =>
    collection.images || tab === "import"
      ? TABS[tab].render({ collection, fields }, loadSignal)
      : renderEmptyState(
          "This collection is empty",
          hasRole("write") && "Drop a directory or an archive here.",
        );
  const page = h(
    "div",
    { class: "collection" },
    h(
      "div",
      { class: "row toolbar" },
      h("h1", {}, name),
      summary,
      h("span", { class: "spacer" }),
      collection.profile === "defects" &&
        h("a", { class: "button", href: buildRouteHash("inspection", name) }, "Inspect frames"),
      h("a", { class: "button", href: buildRouteHash("search", name) }, "Search it"),
      hasRole("admin") && createButton("Delete", () => promptForDeletion(collection)),
    ),
    h(
      "nav",
      { class: "tabs", "aria-label": "The collection" },
      tabs.map(([key, { title }]) =>
        h(
          "a",
          {
            href: buildRouteHash("collections", name, key),
            "aria-current": key === tab ? "page" : null,
          },
          title,
        ),
      ),
    ),
    createAsyncElement({ class: "tab" }, "Loading…", renderTab, signal),
  );
  if (!hasRole("write")) return page;
  return addDropHandler(page, async (transfer) =>
    promptForImport(collection, await listDroppedFiles(transfer)),
  );
}

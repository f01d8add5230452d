// The caller's saved searches, newest first.

import { createTable, h } from "../common/dom.js";
import { formatTimestamp } from "../common/formatting.js";
import { renderEmptyState } from "../common/notifications.js";
import { renderPager } from "../common/pager.js";
import { buildRouteHash, getRouteState, navigate } from "../common/router.js";
import { getOwner } from "../state/account.js";
import { createLiveElement } from "../state/live-element.js";
import { readResource } from "../state/store.js";

const PAGE_SIZE = 50;
// The owner of what is saved while the server has no keys.
const DEFAULT_OWNER = "default";

const renderOwnerNote = () =>
  getOwner() !== DEFAULT_OWNER &&
  h(
    "p",
    { class: "muted" },
    `This list has the searches of “${getOwner()}”. Any that were saved before this server required a key `,
    `belong to “${DEFAULT_OWNER}”. To open those, ask the administrator for a key with that owner.`,
  );

export const renderSavedSearchList = ({ signal }) =>
  h(
    "div",
    { class: "page narrow" },
    h("h1", {}, "Saved searches"),
    createLiveElement({ class: "stack" }, "searches", renderSearchTable, signal),
    renderOwnerNote(),
  );

async function renderSearchTable(signal) {
  const offset = getRouteState()?.offset ?? 0;
  const { searches, total } = await readResource("searches", {
    query: { offset, limit: PAGE_SIZE },
    signal,
  });
  if (!total) {
    const action = h("a", { class: "button primary", href: buildRouteHash("search") }, "Search");
    return renderEmptyState(
      "No saved searches",
      "Save one to keep its query, hits, marks and notes, and to print its report.",
      action,
    );
  }
  const rows = searches.map(({ id, title, collection, created, hits, relevant }) => [
    h("a", { href: buildRouteHash("saved", id) }, h("b", {}, title)),
    collection,
    formatTimestamp(created),
    hits,
    relevant,
  ]);
  return [
    createTable(["Title", "Collection", "Searched", "Hits", "Relevant"], rows),
    renderPager(offset, PAGE_SIZE, total, (nextOffset) =>
      navigate(buildRouteHash("saved"), { offset: nextOffset }),
    ),
  ];
}

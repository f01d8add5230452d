// The analysis tabs: near-duplicates, outliers, label issues and clusters. Job kinds, routes and
// result keys are names of the public API.

import { createButton, h } from "../common/dom.js";
import { formatCount, formatPercent, getFileName } from "../common/formatting.js";
import { renderEmptyState, showNotification } from "../common/notifications.js";
import { hasRole } from "../state/account.js";
import { relabelRegions } from "../state/labels.js";
import { createLiveElement } from "../state/live-element.js";
import { fetchRegionResolver } from "../state/resources.js";
import { buildCollectionPath } from "../state/store.js";
import { renderJobTab } from "./jobs.js";
import { RegionSelection, renderReviewLayout } from "./selection.js";

const BATCH_SIZE = 40;

const renderSection = (heading, ...content) =>
  h("section", { class: "group" }, h("div", { class: "row" }, heading), content);

/**
 * Create a tab for the list `result[resultKey]`, which `sortItems` may order. A result is a
 * snapshot, so each batch of items is rendered by `renderItems(items, resolve, selection, name)`,
 * where `resolve` gives the current state of the regions that `getRegions(item)` lists.
 */
function createReviewTab({ job, resultKey, emptyText, getRegions, renderItems, sortItems }) {
  return (context, signal) => {
    const { name } = context.collection;
    const renderBatches = (items, selection, resultSignal) => {
      const batch = items.slice(0, BATCH_SIZE);
      const remainingItems = items.slice(BATCH_SIZE);
      const render = async (loadSignal) => {
        const regionRefs = batch.flatMap(getRegions);
        const resolve = await fetchRegionResolver(name, regionRefs, { signal: loadSignal });
        selection.setSelected(
          regionRefs.filter((regionRef) => !resolve([regionRef]).length),
          false,
        );
        return renderItems(batch, resolve, selection, name);
      };
      const moreButton = createButton(
        `Show more (${remainingItems.length.toLocaleString()} left)`,
        () => moreButton.replaceWith(...renderBatches(remainingItems, selection, resultSignal)),
      );
      const element = createLiveElement(
        { class: "batch" },
        buildCollectionPath(name),
        render,
        resultSignal,
      );
      return remainingItems.length ? [element, moreButton] : [element];
    };
    const renderResult = (result, header, resultSignal) => {
      const selection = new RegionSelection(context, resultSignal);
      const items = sortItems?.(result[resultKey]) ?? result[resultKey];
      return renderReviewLayout(
        selection,
        header,
        items.length
          ? renderBatches(items, selection, resultSignal)
          : renderEmptyState(...emptyText),
      );
    };
    return renderJobTab(context.collection, job, renderResult, signal);
  };
}

const countDocuments = (group) =>
  new Set(group.map((regionRef) => regionRef.document ?? regionRef.id)).size;

export const renderDuplicatesTab = createReviewTab({
  job: {
    kind: "duplicates",
    route: "duplicates",
    action: "Find duplicates",
    purpose: "Groups of pages that show the same drawing",
  },
  resultKey: "groups",
  emptyText: ["No duplicates", "No two pages show the same drawing."],
  // Groups that span documents come first: within one, a duplicate is usually the front page.
  sortItems: (groups) => groups.toSorted((a, b) => countDocuments(b) - countDocuments(a)),
  getRegions: (group) => group,
  renderItems(groups, resolve, selection) {
    const renderGroup = (group) =>
      renderSection(
        h(
          "h3",
          {},
          `${formatCount(group.length, "page")} in ${formatCount(countDocuments(group), "document")}`,
        ),
        selection.renderGrid(group, ({ id, page }) =>
          page > 1 ? `page ${page}` : getFileName(id).replace(/^.+(.{14})$/u, "…$1"),
        ),
      );
    const currentGroups = groups.map(resolve).filter((group) => group.length > 1);
    return h("div", { class: "groups" }, currentGroups.map(renderGroup));
  },
});

export const renderOutliersTab = createReviewTab({
  job: {
    kind: "novelties",
    route: "novelties",
    action: "Find novel regions",
    purpose: "Unlabeled regions that are unlike all the labeled ones",
  },
  resultKey: "novel",
  emptyText: [
    "Nothing is novel",
    "Every unlabeled region is like some labeled ones. Clusters helps to label them.",
  ],
  getRegions: (outlier) => [outlier],
  renderItems: (outliers, resolve, selection) =>
    selection.renderGrid(resolve(outliers), ({ nearest }) => `nearest: ${nearest}`),
});

export const renderLabelIssuesTab = createReviewTab({
  job: {
    kind: "doubts",
    route: "doubts",
    action: "Check the labels",
    purpose: "Labels that their nearest neighbors contradict, most confident first",
  },
  resultKey: "doubts",
  emptyText: ["No label issues", "Where there are labels, they agree with their neighbors'."],
  getRegions: (issue) => [issue, ...issue.neighbours],
  renderItems(issues, resolve, selection, name) {
    const renderIssue = (issue) => {
      const [suspect] = resolve([issue]);
      if (!suspect) return null;
      const acceptSuggestion = async () =>
        showNotification(await relabelRegions(name, [issue.region], issue.suggested));
      const heading =
        suspect.label === issue.label
          ? [
              h("h3", {}, `${issue.label}, or ${issue.suggested}?`),
              h("span", { class: "muted" }, `${formatPercent(issue.confidence)} confidence`),
              hasRole("write") && createButton(`Relabel as ${issue.suggested}`, acceptSuggestion),
            ]
          : h("h3", {}, `Was ${issue.label}, now ${suspect.label ?? "unlabeled"}`);
      return renderSection(
        heading,
        selection.renderGrid([suspect, ...resolve(issue.neighbours)], (regionRef) =>
          regionRef === suspect ? "suspect" : "neighbor",
        ),
      );
    };
    return h("div", { class: "groups label-issues" }, issues.map(renderIssue));
  },
});

export const renderClustersTab = createReviewTab({
  job: {
    kind: "clusters",
    route: "clusters",
    action: "Find clusters",
    purpose: "The unlabeled regions in groups, each with its most typical first",
  },
  resultKey: "clusters",
  emptyText: ["Everything has a label", "Only unlabeled regions are clustered."],
  getRegions: ({ typical }) => typical,
  renderItems: (clusters, resolve, selection) =>
    clusters.map(({ regions, typical }) => {
      const shownRegions = resolve(typical);
      const typicalIds = new Set(typical.map(({ region }) => region));
      const otherRegions = regions
        .filter((id) => !typicalIds.has(id))
        .map((region) => ({ region }));
      const members = [...shownRegions, ...otherRegions];
      const heading = h(
        "h3",
        {},
        formatCount(members.length, "region"),
        otherRegions.length > 0 && `, of which ${shownRegions.length} are shown`,
      );
      const selectButton = createButton(`Select all ${members.length.toLocaleString()}`, () =>
        selection.setSelected(members),
      );
      return (
        members.length > 0 &&
        renderSection([heading, selectButton], selection.renderGrid(shownRegions))
      );
    }),
});

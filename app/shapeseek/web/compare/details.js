// The sidebar of a comparison: score explanation, metadata, relevance judgment and note.

import { createButton, createDescriptionList, createField, h } from "../common/dom.js";
import {
  describePriorArt,
  formatMatchType,
  formatPercent,
  formatValue,
  getFileName,
} from "../common/formatting.js";
import { renderDocumentLink } from "../documents/citations.js";
import { renderJudgmentButtons } from "../search/judgments.js";
import { createStoredView } from "../search/query.js";
import { buildCollectionPath, downloadFile } from "../state/store.js";

function renderMatchSummary({ match, confirmed }) {
  if (!match)
    return (
      confirmed === false &&
      h("p", { class: "muted" }, "It resembles the query. No copy was confirmed.")
    );
  const rotationDegrees = Math.round(match.turn) % 360;
  const transformations = [
    match.mirrored && "mirrored",
    rotationDegrees && `rotated ${rotationDegrees}°`,
    `at ${formatPercent(match.scale)} of the size`,
  ];
  return h(
    "p",
    {},
    `The query is here, ${transformations.filter(Boolean).join(", ")}. `,
    `${formatPercent(match.cover)} of its lines were found.`,
  );
}

function renderContributions(hit) {
  const contributions = Object.entries(hit.shares ?? {}).filter(
    ([, contribution]) => contribution >= 0.005,
  );
  const rows = contributions
    .sort((a, b) => b[1] - a[1])
    .map(([name, contribution]) => [
      h("span", {}, name),
      h("meter", { value: contribution, "aria-label": name }),
      h("span", { class: "score" }, formatPercent(contribution)),
    ]);
  return (
    rows.length > 0 && [
      h("h3", {}, "Each descriptor's contribution"),
      h("div", { class: "contributions" }, rows),
    ]
  );
}

const renderScoreDetails = (hit) => [
  hit.score != null &&
    h(
      "div",
      { class: "row" },
      h("b", { class: "hit-score" }, hit.score.toFixed(2)),
      hit.confirmed && h("span", { class: "badge" }, formatMatchType(hit)),
    ),
  renderMatchSummary(hit),
  renderContributions(hit),
];

const renderMetadata = ({ name: collectionName, profile }, hit) =>
  createDescriptionList([
    [
      "document",
      profile === "drawings" && hit.document
        ? renderDocumentLink(collectionName, hit.document)
        : hit.document,
    ],
    ["file", hit.id],
    ["page", hit.page],
    ["shows", hit.figure_description],
    ["label", hit.label],
    ["prior art", describePriorArt(hit)],
    ["also in", hit.also_in?.map((regionRef) => regionRef.document ?? regionRef.id).join(", ")],
    ...Object.entries(hit.metadata).map(([name, value]) => [
      name.replaceAll("_", " "),
      formatValue(value),
    ]),
  ]);

export function renderHitDetails(search, hit, signal) {
  const { collection, judgments } = search;
  const note = h(
    "textarea",
    { rows: 2, oninput: () => judgments.set(hit, { note: note.value }) },
    judgments.get(hit).note,
  );
  note.addEventListener("keydown", ({ key }) => key === "Escape" && note.blur());
  const downloadOriginal = () =>
    downloadFile(buildCollectionPath(collection.name, "originals", hit.id), getFileName(hit.id));
  return [
    renderJudgmentButtons(judgments, hit, signal, { showText: true }),
    renderScoreDetails(hit),
    createField("Note", note),
    h(
      "div",
      { class: "row" },
      createButton("Search by this", () => search.start([createStoredView(hit)])),
      createButton("Download", downloadOriginal),
    ),
    renderMetadata(collection, hit),
  ];
}

// The card of a hit that stands for a whole document.

import { createDescriptionList, h } from "../common/dom.js";
import {
  describePriorArt,
  formatMatchType,
  formatValue,
  getFileName,
} from "../common/formatting.js";
import { getRegionTitle } from "../common/region-reference.js";
import {
  buildCitationRows,
  formatDocumentNumber,
  formatLocation,
  renderDocumentLink,
} from "./citations.js";

/** Return [name, date] rows. The earliest dates are omitted where they repeat the others. */
const buildDateRows = ({ date, first_publication_date, filing_date, priority_date }) =>
  [
    ["date", date],
    ["first published", first_publication_date === date ? null : first_publication_date],
    ["filed", filing_date],
    ["priority", priority_date === filing_date ? null : priority_date],
  ].map(([name, value]) => [name, formatValue(value)]);

function renderPriorArtReason(hit) {
  const reason = hit.prior_art?.reason;
  if (!reason) return null;
  if (reason === "undated")
    return h("p", { class: "caution" }, "Kept because it is undated. Check its date.");
  if (reason === "filed")
    return h(
      "p",
      { class: "caution" },
      `Prior art by its filing only: ${describePriorArt(hit)}. `,
      "Check that the application discloses the drawing, and that its office counts.",
    );
  return h("p", { class: "prior-art" }, `Prior art: ${describePriorArt(hit)}`);
}

function renderMatchingFigures(hit) {
  const formatSheet = (sheet) =>
    sheet.page > 1 || sheet.figure ? formatLocation(sheet) : `${getFileName(sheet.id)}, page 1`;
  const otherSheets = (hit.sheets ?? []).filter(
    ({ id, page }) => id !== hit.id || page !== hit.page,
  );
  return [
    formatSheet(hit),
    otherSheets.length > 0 &&
      h(
        "details",
        {},
        h("summary", { class: "muted" }, `and ${otherSheets.length} more`),
        otherSheets.map((sheet) => h("div", {}, formatSheet(sheet))),
      ),
  ];
}

function renderHeading(collection, hit) {
  const { document: id, metadata } = hit;
  // The page of a deleted document would be an error.
  if (collection.profile !== "drawings" || !id || hit.gone) return getRegionTitle(collection, hit);
  return renderDocumentLink(collection.name, id, formatDocumentNumber(id, metadata));
}

/** `image` shows the hit's best region. `actions` follow its score, and `footer` ends the card. */
export function renderDocumentCard(collection, hit, { image, actions, footer }) {
  const { metadata } = hit;
  const duplicateNote = hit.also_in?.length ? `, and ${hit.also_in.length} more` : "";
  const facts = createDescriptionList([
    ...buildDateRows(metadata),
    ["assignee", formatValue(metadata.assignee)],
    ["matches", renderMatchingFigures(hit)],
    ...buildCitationRows(collection.name, hit),
  ]);
  const summary = h(
    "div",
    { class: "document-summary" },
    h(
      "div",
      { class: "row" },
      h("h3", { class: "spacer" }, renderHeading(collection, hit)),
      hit.confirmed && h("span", { class: "badge" }, formatMatchType(hit) + duplicateNote),
    ),
    metadata.title && h("p", {}, formatValue(metadata.title)),
    renderPriorArtReason(hit),
    facts,
  );
  const scoreLine = h(
    "div",
    { class: "caption-line" },
    h("b", { class: "score" }, hit.score.toFixed(2)),
    actions,
  );
  return h("li", { class: "card document-card" }, image, scoreLine, summary, footer);
}

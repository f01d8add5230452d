// Links to documents, and the wording of references to their figures.

import { h } from "../common/dom.js";
import { formatValue } from "../common/formatting.js";
import { buildRouteHash } from "../common/router.js";

export const renderDocumentLink = (name, id, label = id) =>
  h("a", { href: buildRouteHash("search", name, "documents", id) }, label);

/** Return the patent number with its kind code, or `id` if `metadata` has no number. */
export const formatDocumentNumber = (id, { number, kind_code }) =>
  number ? `${formatValue(number)} ${formatValue(kind_code)}`.trim() : id;

export const formatFigureLabel = ({ figure }) =>
  figure && (/^fig/i.test(figure) ? figure : `FIG. ${figure}`);

/** Cite a region within its document, as in "FIG. 3 (a left side view), page 4". */
export function formatLocation(regionRef) {
  const { page, figure_description: description } = regionRef;
  const figure = [formatFigureLabel(regionRef), description && `(${description})`];
  return [figure.filter(Boolean).join(" "), `page ${page}`].filter(Boolean).join(", ");
}

/** Return [name, links] rows for the stored documents that a hit or document is linked with. */
export function buildCitationRows(name, { cites = [], cited_by = [] }) {
  const renderLinks = (ids) =>
    ids.length ? ids.map((id, index) => [index > 0 && ", ", renderDocumentLink(name, id)]) : null;
  return [
    ["cites", renderLinks(cites)],
    ["cited by", renderLinks(cited_by)],
  ];
}

// Finding a stored document, and the query view that stands for it.

import { UserFacingError } from "../common/notifications.js";
import { toRegionReference } from "../common/region-reference.js";
import { buildCollectionPath, readResource } from "../state/store.js";

const MAX_REGIONS = 1000;
// An optional office and series, at least five digits, and an optional kind code.
const PATENT_NUMBER_PATTERN = /^([a-z]{1,2}\.? ?){0,2}(\d[ ,./-]?){5,}([a-z]\d?)?$/i;

export const isPatentNumber = (text) => PATENT_NUMBER_PATTERN.test(text);

export async function fetchRegionsOfDocument(name, id, { signal, limit = MAX_REGIONS } = {}) {
  const { regions } = await readResource(buildCollectionPath(name, "regions"), {
    query: { filter: JSON.stringify({ document: { eq: id } }), limit },
    signal,
  });
  return regions.map(toRegionReference);
}

/** Return the ids of the documents whose id or patent number is `text`. */
export async function findDocumentIds(name, text) {
  const [regionRef] = await fetchRegionsOfDocument(name, text, { limit: 1 });
  if (regionRef) return [regionRef.document];
  if (!isPatentNumber(text)) return [];
  const { documents } = await readResource(buildCollectionPath(name, "documents"), {
    query: { number: text },
  });
  return documents.map(({ id }) => id);
}

/** Fetch the view that searches by the whole document `id`, and shows its first drawing. */
export async function fetchDocumentView(name, id) {
  const regionRefs = await fetchRegionsOfDocument(name, id);
  const regionRef = regionRefs.find(({ kind }) => kind !== "text") ?? regionRefs[0];
  if (!regionRef)
    throw new UserFacingError(`The document ${id} has no images.`, "Import its drawings first.");
  return { id: regionRef.id, page: regionRef.page, region: id, isDocument: true, name: id };
}

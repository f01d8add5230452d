// Fetches the other regions of a hit's document.

import { getFileName } from "../common/formatting.js";
import { toRegionReference } from "../common/region-reference.js";
import { buildCollectionPath, readResource } from "../state/store.js";

const MAX_REGIONS = 1000;
const compareNaturally = new Intl.Collator(undefined, { numeric: true }).compare;

/** Return the page number of `regionRef` or, among single-page files, the number in its name. */
export function formatSheetNumber({ id, page }, regionRefs) {
  if (page > 1 || regionRefs.every((other) => other.id === id)) return page;
  return getFileName(id).match(/0*(\d{1,4})(\.\w+)?$/)?.[1] ?? page;
}

/** Return one region per page for drawings, otherwise all regions. `hit` represents its page. */
export async function fetchDocumentRegions({ name, profile }, hit, signal) {
  const filter = JSON.stringify(
    hit.document ? { document: { eq: hit.document } } : { id: { eq: hit.id } },
  );
  const { regions } = await readResource(buildCollectionPath(name, "regions"), {
    query: { filter, limit: MAX_REGIONS },
    signal,
  });
  const regionRefsByKey = new Map();
  for (const regionRef of [hit, ...regions.map(toRegionReference)]) {
    const key = profile === "drawings" ? `${regionRef.page} ${regionRef.id}` : regionRef.region;
    // The API lists the whole-page region first.
    if (!regionRefsByKey.has(key)) regionRefsByKey.set(key, regionRef);
  }
  return [...regionRefsByKey.values()].sort(
    (a, b) => compareNaturally(a.id, b.id) || a.page - b.page,
  );
}

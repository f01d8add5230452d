// Reads that several views share.

import { toRegionReference } from "../common/region-reference.js";
import { buildCollectionPath, readResource } from "./store.js";

// Proxies commonly limit a request line to 8 KB.
const MAX_ID_LIST_LENGTH = 4000;
const MAX_PAGE_SIZE = 1000;

/** Fetch the filterable fields of collection `name`, with their most frequent values. */
export async function fetchFields(name, signal) {
  const { fields } = await readResource(buildCollectionPath(name, "fields"), {
    query: { values: 200 },
    signal,
  });
  return new Map(fields.filter((field) => field.regions).map((field) => [field.name, field]));
}

export const getFieldValues = (field) => field?.values.map(({ value }) => String(value)) ?? [];

export const fetchImageInfo = (name, id) => readResource(buildCollectionPath(name, "images", id));

function splitIntoBatches(ids) {
  const batches = [];
  let length = Infinity;
  for (const id of ids) {
    const idLength = encodeURIComponent(`${JSON.stringify(id)},`).length;
    length += idLength;
    if (length > MAX_ID_LIST_LENGTH) {
      batches.push([]);
      length = idLength;
    }
    batches.at(-1).push(id);
  }
  return batches;
}

/** Fetch the regions of the images `imageIds` as references. Unknown ids give none. */
export async function fetchImageRegions(name, imageIds, { signal, isFresh } = {}) {
  const regionRefs = [];
  for (const batch of splitIntoBatches(new Set(imageIds))) {
    const filter = JSON.stringify({ id: { in: batch } });
    let after;
    do {
      const query = { filter, after, limit: MAX_PAGE_SIZE };
      const page = await readResource(buildCollectionPath(name, "regions"), {
        query,
        signal,
        isFresh,
      });
      regionRefs.push(...page.regions.map(toRegionReference));
      after = page.next;
    } while (after != null);
  }
  return regionRefs;
}

/**
 * Fetch the current state of `regionRefs`, which come from a job result or another snapshot. Return
 * a function that gives any list of them their current labels, and omits the deleted ones.
 */
export async function fetchRegionResolver(name, regionRefs, options) {
  const imageIds = regionRefs.map(({ id }) => id);
  const storedRegions = await fetchImageRegions(name, imageIds, options);
  const regionsById = new Map(storedRegions.map((stored) => [stored.region, stored]));
  return (snapshot) =>
    snapshot.flatMap((regionRef) => {
      const stored = regionsById.get(regionRef.region);
      return stored ? { ...regionRef, label: stored.label, document: stored.document } : [];
    });
}

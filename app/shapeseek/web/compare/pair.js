// Fetches the two sides of a comparison.

import { getPairView } from "../documents/pairs.js";
import {
  fetchPageImage,
  findDrawingPages,
  getQueryBox,
  getViewRegions,
} from "../search/page-images.js";
import {
  buildExampleFields,
  createStoredView,
  getExamples,
  isDocumentQuery,
} from "../search/query.js";
import { fetchImageRegions } from "../state/resources.js";
import { computeResult } from "../state/store.js";

export const formatPageTitle = ({ name, page }) => (page > 1 ? `${name}, page ${page}` : name);

/** Return the query `example` to show, and whether the `match` of `hit` refers to its page. */
async function findQueryExample({ collection, query }, hit) {
  const chosenPair = hit.pairs?.[query.pair];
  if (chosenPair) return { example: getPairView(query, chosenPair.query), isHitView: false };
  const viewIndex = hit.view ?? 0;
  if (!isDocumentQuery(query)) return { example: getExamples(query)[viewIndex], isHitView: true };
  if (hit.pairs?.length) {
    const viewPairs = hit.pairs.filter((pair) => pair.query.view === viewIndex);
    const pair = viewPairs.find(({ region }) => region === hit.region) ?? viewPairs[0];
    return { example: getPairView(query, (pair ?? hit.pairs[0]).query), isHitView: Boolean(pair) };
  }
  const [{ file, id, name, page }] = query.views;
  const pages = file ? await findDrawingPages(collection.name, file, viewIndex + 1) : [];
  return { example: { file, id, name, page: pages[viewIndex] ?? page }, isHitView: !hit.match };
}

/** The regions in the `pairs` of a hit have no `metadata`. */
async function fetchRegionMetadata(name, { id, region }, signal) {
  const regionRefs = await fetchImageRegions(name, [id], { signal });
  return regionRefs.find((regionRef) => regionRef.region === region)?.metadata ?? {};
}

/** Fetch the query example that retrieved `hit`, and `regionRef` from the hit's document. */
export async function fetchComparisonPair(search, hit, regionRef, signal) {
  const { name } = search.collection;
  const { example, isHitView } = await findQueryExample(search, hit);
  // A text query has no image, so the hit is compared with the rest of its document.
  const view = example ?? createStoredView(hit);
  const form = [...buildExampleFields([view, createStoredView(regionRef)]), ["collection", name]];
  const [queryImage, hitImage, comparison, metadata] = await Promise.all([
    fetchPageImage(name, view),
    fetchPageImage(name, regionRef, { withRegions: false }),
    (regionRef !== hit || !isHitView) && computeResult("compare", { form, signal }),
    regionRef.metadata ?? fetchRegionMetadata(name, regionRef, signal),
  ]);
  signal.throwIfAborted();
  const outline =
    view.box || view.mask
      ? []
      : getViewRegions(view, queryImage).flatMap((region) => region.outline ?? []);
  return {
    query: {
      view,
      outline,
      pageImage: queryImage,
      queryBox: getQueryBox(view, queryImage),
      name: `${example ? "Query" : "Hit"}: ${formatPageTitle(view)}`,
    },
    hit: {
      ...regionRef,
      metadata,
      ...(comparison && { match: null }),
      ...comparison,
      pageImage: hitImage,
      name: formatPageTitle(createStoredView(regionRef)),
    },
  };
}

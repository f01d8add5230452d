// A query is plain data in the route state. This module converts it to the API's form fields.
//
// Each of its `views` has a `page`, an optional `box` or `mask` (whose bounding box is `painted`),
// `isMaskEmpty` if the user has cleared the mask, and either a `file` id of this tab or the `id` of
// a stored image with an optional `region`. With `isDocument`, the view stands for the whole file,
// or for the stored document whose id is `region`, and `page` is only the page that is shown.
// `feedback` holds the relevance judgments of the last run. `open` is the index of the hit that is
// being compared, `pair` the index of its chosen pair of views, and `sheet` the id of the region of
// its document that is shown.

import { buildFilter } from "../common/filter-syntax.js";
import { getFileName } from "../common/formatting.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { generateId, loadFile } from "../state/tab-storage.js";

export const HIT_PAGE_SIZE = 48;

export const createQuery = (profile, views = []) => ({
  id: generateId(),
  views,
  active: 0,
  feedback: [],
  conditions: [],
  options: {
    k: HIT_PAGE_SIZE,
    group_by: profile === "drawings" ? "document" : "region",
    facets: profile === "drawings",
  },
  open: null,
});

export const hasQueryInput = ({ views, options }) => views.length > 0 || Boolean(options.text);

/** Whether the query is one whole file or document, which admits no other view. */
export const isDocumentQuery = ({ views }) => views.length === 1 && Boolean(views[0].isDocument);

export const createStoredView = ({ id, region, page }) => ({
  id,
  region,
  page,
  name: getFileName(id),
});

export const searchByRegions = ({ name, profile }, regionRefs) =>
  navigate(buildRouteHash("search", name), createQuery(profile, regionRefs.map(createStoredView)));

/** Return the examples in the API's index order: uploads, then `like`, then `unlike`. */
export function getExamples({ views, feedback }) {
  const getFeedbackViews = (relevant) =>
    feedback
      .filter((judgment) => judgment.relevant === relevant)
      .map((judgment) => ({
        ...createStoredView(judgment),
        isDocument: judgment.isDocument,
        isFeedback: true,
      }));
  return [
    ...views.filter((view) => view.file),
    ...views.filter((view) => !view.file),
    ...getFeedbackViews(true),
    ...getFeedbackViews(false).map((view) => ({ ...view, isNegative: true })),
  ];
}

export const buildExampleFields = (examples) =>
  examples.flatMap(({ file, id, region, isNegative, isDocument, page, box, mask }) => [
    file ? ["image", loadFile(file)] : [isNegative ? "unlike" : "like", region ?? id],
    ["page", isDocument ? "" : (page ?? "")],
    ["box", box?.join() ?? ""],
    ["mask", mask ? loadFile(mask) : ""],
  ]);

export const buildSearchFields = (query) => [
  ...buildExampleFields(getExamples(query)),
  ...getExamples(query).map(({ isFeedback = false }) => ["feedback", isFeedback]),
  ["filter", buildFilter(query.conditions)],
  ...Object.entries(query.options),
];

/** Return a key that is equal for queries that send the same request. */
export const getQueryCacheKey = (query) =>
  JSON.stringify([
    query.id,
    getExamples(query).map((view) => (view.isDocument ? { ...view, page: null } : view)),
    query.conditions,
    query.options,
  ]);

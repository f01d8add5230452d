// Restores a saved search as this tab's query.

import { parseFilter } from "../common/filter-syntax.js";
import { showNotification } from "../common/notifications.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { RelevanceJudgments } from "../search/judgments.js";
import { createQuery } from "../search/query.js";
import { readBlob } from "../state/store.js";
import { storeFile } from "../state/tab-storage.js";

export async function reopenSearch(savedSearch, { name, profile }) {
  const query = createQuery(profile);
  const judgments = new RelevanceJudgments(query.id, { profile });
  for (const judgment of Object.values(savedSearch.marks)) {
    if (!judgment.gone)
      judgments.set(judgment, { relevant: judgment.relevant, note: judgment.note ?? "" });
  }
  const downloadExample = async (path) =>
    storeFile(await readBlob(`searches/${savedSearch.id}/examples/${path}`));
  const isSingleExample =
    savedSearch.examples.filter(({ kind, feedback }) => kind !== "unlike" && !feedback).length ===
    1;
  const fileIdsByHash = new Map();
  for (const [index, example] of savedSearch.examples.entries()) {
    const { kind, sha256, pages, box, has_mask, stored } = example;
    const view = {
      page: pages[0] ?? stored.page,
      box,
      mask: has_mask ? await downloadExample(`${index}/mask`) : null,
    };
    if (kind === "image") {
      if (!fileIdsByHash.has(sha256)) fileIdsByHash.set(sha256, await downloadExample(index));
      const upload = { ...view, file: fileIdsByHash.get(sha256), name: savedSearch.title };
      if (pages.length > 1 && isSingleExample) query.views.push({ ...upload, isDocument: true });
      else query.views.push(...pages.map((page) => ({ ...upload, page })));
    } else {
      const regionRef = {
        id: stored.id,
        region: example.id === stored.id ? undefined : example.id,
        isDocument: example.is_document,
      };
      const isFeedback =
        kind === "unlike" ||
        (example.feedback ?? (query.views.length > 0 && example.id in savedSearch.marks));
      if (isFeedback) query.feedback.push({ ...view, ...regionRef, relevant: kind === "like" });
      else
        query.views.push({
          ...view,
          ...regionRef,
          name: example.is_document ? example.id : regionRef.id,
        });
    }
  }
  const { filter, offset, ...options } = savedSearch.options;
  await navigate(buildRouteHash("search", name), {
    ...query,
    conditions: parseFilter(filter),
    options: { ...options, facets: query.options.facets },
  });
  if (savedSearch.examples.some(({ polygon, rle }) => polygon || rle))
    showNotification("The editor cannot show this search's outlines. Paint them as a mask.");
}

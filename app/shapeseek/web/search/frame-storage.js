// Stores a query view in its collection, once: storing the same frame again replaces its mask.

import { formatCount } from "../common/formatting.js";
import { UserFacingError } from "../common/notifications.js";
import { fetchImageInfo, fetchImageRegions } from "../state/resources.js";
import { buildCollectionPath, mutateResource, readBlob, readResource } from "../state/store.js";
import { loadFile } from "../state/tab-storage.js";

// A frame that is stored under another name is among its own best hits.
const MAX_CANDIDATE_HITS = 8;

async function findImage(name, id) {
  try {
    return await readResource(buildCollectionPath(name, "images", id), { isFresh: true });
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

async function hasContent(name, image, bytes) {
  if (image.bytes !== bytes.length) return false;
  const original = await readBlob(buildCollectionPath(name, "originals", image.id));
  return new Uint8Array(await original.arrayBuffer()).every((byte, index) => byte === bytes[index]);
}

/** FNV-1a, because `crypto.subtle` is unavailable over plain HTTP. */
const computeChecksum = (bytes) =>
  (bytes.reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5) >>> 0).toString(16);

/** Return the `id` for the uploaded `view`, and the `stored` image that has its content, if any. */
async function locateUpload(name, view, hits) {
  const bytes = new Uint8Array(await loadFile(view.file).arrayBuffer());
  const suffix = view.page > 1 ? `-page-${view.page}` : "";
  const buildId = (infix) => view.name.replace(/(\.\w+)?$/, `${suffix}${infix}$1`);
  const ownIds = [buildId(""), buildId(`-${computeChecksum(bytes)}`)];
  const hitIds = hits
    .filter(({ page }) => page === view.page)
    .slice(0, MAX_CANDIDATE_HITS)
    .map(({ id }) => id);
  const storedIds = new Set(
    (await fetchImageRegions(name, [...ownIds, ...hitIds], { isFresh: true })).map(({ id }) => id),
  );
  for (const id of storedIds) {
    const stored = await findImage(name, id);
    const hasPage = stored?.regions.some(({ page }) => page === view.page);
    if (hasPage && (await hasContent(name, stored, bytes))) return { id, stored };
  }
  return { id: ownIds.find((id) => !storedIds.has(id)), stored: null };
}

/** Refuse to replace regions that the mask of `view` does not represent. */
function checkReplaceable({ id, regions, has_mask }, view) {
  const labels = new Set(regions.map(({ label }) => label).filter(Boolean));
  // Without a mask file, the editor starts from the outline of the view's region alone.
  const omitsRegions = !view.file && regions.length > 1 && (!has_mask || view.box);
  if (omitsRegions || labels.size > 1 || regions.some(({ page }) => page !== view.page))
    throw new UserFacingError(
      `${id} has ${formatCount(regions.length, "region")}, which this mask would overwrite.`,
      "Nothing was changed. Import its corrected annotation with “Replace changed files”.",
    );
}

/** Store `view` with `label`. Return the `image` as the server then has it, and `isNew`. */
export async function storeFrame({ name }, view, label, hits) {
  const { id, stored } = view.file
    ? await locateUpload(name, view, hits)
    : { id: view.id, stored: await findImage(name, view.id) };
  if (stored) checkReplaceable(stored, view);
  const fields = {
    image: view.file
      ? loadFile(view.file)
      : await readBlob(buildCollectionPath(name, "originals", id)),
    mask: view.mask && loadFile(view.mask),
    pages: view.page,
    box: view.box?.join(),
    label,
  };
  // POST fails, where PUT would overwrite, if another client has just taken the id.
  let image = stored
    ? await mutateResource(buildCollectionPath(name, "images", id), {
        method: "PUT",
        form: Object.entries(fields),
      })
    : await mutateResource(buildCollectionPath(name, "images"), {
        form: Object.entries({ ...fields, id }),
      });
  // A region's own label overrides that of its image.
  const ids = image.regions.filter((region) => region.label !== label).map((region) => region.id);
  if (ids.length) {
    await mutateResource(buildCollectionPath(name, "regions"), {
      method: "PATCH",
      json: { ids, label },
    });
    image = await fetchImageInfo(name, image.id);
  }
  return { image, isNew: !stored };
}

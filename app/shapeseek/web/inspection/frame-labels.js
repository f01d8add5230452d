// Labeling a reviewed frame, and its undo history. The label goes on the image: a reject may have
// spurious regions, and training would take each region with its own label for an example.

import { UserFacingError } from "../common/notifications.js";
import {
  buildCollectionPath,
  invalidateTopic,
  mutateResource,
  readResource,
} from "../state/store.js";
import { readSessionValue, writeSessionValue } from "../state/tab-storage.js";

// The history shares session storage with the uploaded frames.
const MAX_UNDO_STEPS = 50;

const readReviews = (name) => readSessionValue(`reviews.${name}`) ?? [];
const writeReviews = (name, reviews) =>
  writeSessionValue(`reviews.${name}`, reviews.slice(-MAX_UNDO_STEPS));

const fetchImage = (name, id) =>
  readResource(buildCollectionPath(name, "images", id), { isFresh: true });

const patchLabel = (name, id, label) =>
  mutateResource(buildCollectionPath(name, "images", id), { method: "PATCH", json: { label } });

const listUnlabeledIds = ({ regions }) =>
  regions.filter(({ label }) => label === null).map(({ id }) => id);

export const getLastReview = (name) => readReviews(name).at(-1);

/** Label the frame `id`, unless another client has reviewed it. Describe the outcome. */
export async function labelFrame(name, id, label) {
  const previous = await fetchImage(name, id);
  if (!listUnlabeledIds(previous).length) {
    invalidateTopic(buildCollectionPath(name));
    throw new UserFacingError(`${id} has been labeled elsewhere.`, "Nothing was changed.");
  }
  const image = await patchLabel(name, id, label);
  writeReviews(name, [
    ...readReviews(name),
    { id, label: image.label, previousLabel: previous.label },
  ]);
  // A region whose label was removed no longer follows its image.
  const ids = listUnlabeledIds(image);
  if (ids.length)
    await mutateResource(buildCollectionPath(name, "regions"), {
      method: "PATCH",
      json: { ids, label: null, inherits_label: true },
    });
  return `Labeled ${id} as ${image.label}.`;
}

/** Undo the last review, unless the frame has changed since. Describe the outcome. */
export async function undoLastReview(name) {
  const { id, label, previousLabel } = getLastReview(name);
  const image = await fetchImage(name, id).catch((error) => {
    if (error.status !== 404) throw error;
  });
  const isUnchanged = image?.label === label;
  if (isUnchanged) await patchLabel(name, id, previousLabel);
  writeReviews(name, readReviews(name).slice(0, -1));
  invalidateTopic(buildCollectionPath(name));
  return isUnchanged
    ? `Restored the label of ${id}.`
    : `Skipped ${id}, which was relabeled or deleted since.`;
}

// Relabeling, and its undo history. The server reports what it overwrote, and Undo restores that.

import { formatCount } from "../common/formatting.js";
import { buildCollectionPath, mutateResource } from "./store.js";
import { readSessionValue, writeSessionValue } from "./tab-storage.js";

// The API's limit on `ids` per request.
const BATCH_SIZE = 10_000;
// The history shares session storage with the query files.
const MAX_UNDO_STEPS = 10;

const readUndoSteps = (name) => readSessionValue(`undo.${name}`) ?? [];
const writeUndoSteps = (name, steps) =>
  writeSessionValue(`undo.${name}`, steps.slice(-MAX_UNDO_STEPS));

const patchRegions = (name, change) =>
  mutateResource(buildCollectionPath(name, "regions"), {
    method: "PATCH",
    json: { ...change, ignore_missing: true },
  });

const describeChange = (count, label) =>
  label
    ? `Labeled ${formatCount(count, "region")} as ${label}.`
    : `Removed the labels of ${formatCount(count, "region")}.`;

const countRegions = (previous) => previous.reduce((sum, { ids }) => sum + ids.length, 0);

/** Set the `label` of `regionIds`, or remove it if null. Return a description of the outcome. */
export async function relabelRegions(name, regionIds, label) {
  const previous = [];
  try {
    for (let offset = 0; offset < regionIds.length; offset += BATCH_SIZE) {
      const ids = regionIds.slice(offset, offset + BATCH_SIZE);
      previous.push(...(await patchRegions(name, { ids, label })).previous);
    }
  } finally {
    if (previous.length) writeUndoSteps(name, [...readUndoSteps(name), { label, previous }]);
  }
  const count = countRegions(previous);
  const deletedCount = regionIds.length - count;
  const deletedNote = deletedCount
    ? ` Skipped ${formatCount(deletedCount, "deleted region")}.`
    : "";
  return describeChange(count, label) + deletedNote;
}

/** Describe the change that `undoRelabeling` would undo, if there is one. */
export function describeUndoStep(name) {
  const step = readUndoSteps(name).at(-1);
  return step && describeChange(countRegions(step.previous), step.label);
}

/** Undo the last relabeling, except where a label has changed since. Describe the outcome. */
export async function undoRelabeling(name) {
  const steps = readUndoSteps(name);
  const { label, previous } = steps.at(-1);
  const totalCount = countRegions(previous);
  let restoredCount = 0;
  // After a failure, the history holds only the groups that remain.
  while (previous.length) {
    restoredCount += (await patchRegions(name, { ...previous[0], if_label: label })).relabelled;
    previous.shift();
    writeUndoSteps(name, previous.length ? steps : steps.slice(0, -1));
  }
  const skippedCount = totalCount - restoredCount;
  const skippedNote = skippedCount
    ? ` Skipped ${formatCount(skippedCount, "region")} relabeled or deleted since.`
    : "";
  return `Restored the labels of ${formatCount(restoredCount, "region")}.${skippedNote}`;
}

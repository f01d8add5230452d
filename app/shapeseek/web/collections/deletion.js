// The dialog that deletes images or documents.

import { confirmDeletion } from "../common/dom.js";
import { formatCount } from "../common/formatting.js";
import { UserFacingError, showNotification } from "../common/notifications.js";
import { buildCollectionPath, mutateResource } from "../state/store.js";

const MAX_LISTED_IDS = 5;
const CONSEQUENCES = {
  image: "All their pages, regions and labels",
  document: "All their images and metadata, selected or not,",
};

/** `noun` is "image" or "document". `onDeleted` is called once none of `ids` is stored. */
export function promptToDelete(name, noun, ids, onDeleted) {
  const uniqueIds = [...new Set(ids)];
  const countText = formatCount(uniqueIds.length, noun);
  const deleteAll = async (_, form) => {
    for (const [index, id] of uniqueIds.entries()) {
      try {
        await mutateResource(buildCollectionPath(name, `${noun}s`, id), { method: "DELETE" });
      } catch (error) {
        if (error.status === 404) continue;
        throw new UserFacingError(`Deleted ${index} of ${countText}. ${error.message}`, error.hint);
      }
    }
    form.closest("dialog")?.close();
    onDeleted();
    showNotification(`Deleted ${countText}.`);
  };
  const listedIds = uniqueIds.slice(0, MAX_LISTED_IDS).join(", ");
  const remainder = uniqueIds.length > MAX_LISTED_IDS ? ", and others" : "";
  confirmDeletion(
    `Delete ${countText}?`,
    `${listedIds}${remainder}. ${CONSEQUENCES[noun]} will be permanently deleted.`,
    deleteAll,
  );
}

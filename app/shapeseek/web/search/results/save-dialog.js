// The dialog that saves a search. The server does not otherwise store a search's query images.

import {
  createDialogActions,
  createField,
  createForm,
  createSubmitButton,
  h,
  showDialog,
} from "../../common/dom.js";
import { buildRouteHash, navigate } from "../../common/router.js";
import { buildCollectionPath, mutateResource } from "../../state/store.js";
import { buildSearchFields } from "../query.js";

/** A mark needs a hit or a stored region. Any other is kept as a line of the notes. */
function formatDeletedJudgment({ id, document, relevant, note }) {
  const relevance = { true: "relevant", false: "not relevant" }[relevant];
  return `Deleted hit ${document ?? id}: ${[relevance, note].filter(Boolean).join("; ")}`;
}

export function promptToSaveSearch(search) {
  const { collection, query } = search;
  const saveSearch = async ({ title, notes }) => {
    await search.excludeDeletedHits();
    // The receipt makes the server save the hits that the user has seen.
    const { hits, receipt } = await search.fetchResults();
    const hitRegionIds = new Set(hits.map(({ region }) => region));
    const { stored = [], deleted = [] } = Object.groupBy(
      search.judgments.all,
      ({ region, isDeleted }) => (isDeleted && !hitRegionIds.has(region) ? "deleted" : "stored"),
    );
    const marks = Object.fromEntries(
      stored.map(({ region, relevant, note }) => [region, { relevant, note }]),
    );
    const fields = {
      title,
      receipt,
      notes: [notes, ...deleted.map(formatDeletedJudgment)].filter(Boolean).join("\n"),
      marks: JSON.stringify(marks),
    };
    const { id } = await mutateResource(buildCollectionPath(collection.name, "searches"), {
      form: [...buildSearchFields(search.query), ...Object.entries(fields)],
      topic: "searches",
    });
    await navigate(buildRouteHash("saved", id));
  };
  const title = h("input", {
    name: "title",
    required: true,
    maxlength: 200,
    value: query.views[0]?.name.replace(/(.)\.\w+$/, "$1") ?? query.options.text.slice(0, 200),
  });
  showDialog(
    "Save this search",
    createForm(
      saveSearch,
      { class: "stack" },
      h(
        "p",
        {},
        "The server stores the query's images, filters, hits, marks and notes. Only you can see the saved search.",
      ),
      createField("Title", title),
      createField("Notes", h("textarea", { name: "notes", rows: 5 })),
      createDialogActions("Cancel", createSubmitButton("Save")),
    ),
  );
  title.select();
}

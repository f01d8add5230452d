// One saved search: its query, hits, relevance judgments, notes and exports.

import {
  confirmDeletion,
  createButton,
  createDescriptionList,
  createField,
  h,
} from "../common/dom.js";
import { formatFilter } from "../common/filter-syntax.js";
import { formatCount, formatTimestamp } from "../common/formatting.js";
import { UserFacingError } from "../common/notifications.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { RecordEditor } from "../state/drafts.js";
import { downloadFile, mutateResource, readResource, watchTopics } from "../state/store.js";
import { renderExamples } from "./examples.js";
import { renderHitTable } from "./hit-table.js";
import { reopenSearch } from "./reopen.js";
import { renderRerun } from "./rerun.js";

const TABS = [
  [[], "Saved hits"],
  [["current"], "Run again"],
  [["added"], "Added since"],
];

const renderTabs = (id, currentTab) =>
  h(
    "nav",
    { "aria-label": "Results" },
    TABS.map(([path, label]) =>
      h(
        "a",
        {
          href: buildRouteHash("saved", id, ...path),
          "aria-current": path[0] === currentTab ? "page" : null,
        },
        label,
      ),
    ),
  );

function promptForDeletion(path, { title }) {
  const deleteSearch = async () => {
    await mutateResource(path, { method: "DELETE" });
    await navigate(buildRouteHash("saved"), null, { replace: true });
  };
  confirmDeletion(
    "Delete this saved search?",
    `“${title}” and its query images will be permanently deleted.`,
    deleteSearch,
  );
}

function renderSearchFacts(savedSearch) {
  const { release, model, images } = savedSearch.versions;
  const { text, filter, priority_date, date_field, group_by, k, fold, own_document, descriptor } =
    savedSearch.options;
  const optionTexts = [
    `${formatCount(k, "hit")}, one for each ${group_by}`,
    fold && "duplicates collapsed",
    !own_document && "other documents only",
  ];
  return createDescriptionList([
    ["text", text],
    ["searched", formatTimestamp(savedSearch.created)],
    ["owner", [savedSearch.owner, savedSearch.user].filter(Boolean).join(", ")],
    ["collection", `${savedSearch.collection}, ${formatCount(images, "image")} at search time`],
    ["versions", `ShapeSeek ${release}, model ${model}`],
    ["filter", formatFilter(filter) || "none"],
    [date_field, priority_date && `up to ${priority_date}`],
    ...savedSearch.warnings.map(({ detail }) => ["warning", adaptServerMessage(detail)]),
    ["ranked by", descriptor],
    ["options", optionTexts.filter(Boolean).join(", ")],
  ]);
}

export async function renderSavedSearch({ path: [id, tab], signal }) {
  const path = `searches/${encodeURIComponent(id)}`;
  const savedSearch = await readResource(path, { signal });
  const collection = { name: savedSearch.collection, profile: savedSearch.profile };
  const editor = new RecordEditor(path, savedSearch, {
    fetchRecord: () => readResource(path, { isFresh: true }),
    patchRecord: (patch, { version }) =>
      mutateResource(path, { method: "PATCH", json: { ...patch, version } }),
  });
  const bindField = (name, control) =>
    editor.bind(
      name,
      control,
      (record) => record[name],
      (value) => ({ [name]: value }),
    );
  const runWhenSaved = (action) => async () => {
    if (!(await editor.save()))
      throw new UserFacingError("Some changes are not saved.", "Save or discard them first.");
    await action();
  };
  const createExportHandler = (route, suffix) =>
    runWhenSaved(() => downloadFile(`${path}/${route}`, `${editor.record.title}.${suffix}`));
  const [notesInput, notesProblem] = bindField("notes", h("textarea", { rows: 5 }));
  const page = h(
    "div",
    { class: "saved-search" },
    h(
      "div",
      { class: "row toolbar" },
      bindField("title", h("input", { class: "title", maxlength: 200, "aria-label": "Title" })),
      editor.statusElement,
      createButton("Printable report", createExportHandler("report", "html"), { class: "primary" }),
      createButton("CSV", createExportHandler("csv", "csv")),
      createButton(
        "Reopen",
        runWhenSaved(() => reopenSearch(editor.record, collection)),
      ),
      createButton("Delete", () => promptForDeletion(path, editor.record)),
    ),
    h(
      "aside",
      { class: "stack" },
      renderExamples(path, savedSearch, collection),
      createField("Notes", notesInput),
      notesProblem,
      renderSearchFacts(savedSearch),
    ),
    h(
      "div",
      { class: "scrollable stack" },
      renderTabs(id, tab),
      // The table is always bound, so that its drafts are saved from any tab.
      h("div", { hidden: Boolean(tab) }, renderHitTable(collection, editor)),
      tab && renderRerun(path, collection, editor, tab === "added", signal),
    ),
  );
  // The next save reports a record that cannot be read.
  watchTopics("searches", () => editor.refresh().catch(() => {}), signal);
  editor.save();
  return page;
}

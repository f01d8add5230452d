// The Import tab: the drop zone, and each import's outcome for each file.

import { createButton, createTable, h, setChildren } from "../common/dom.js";
import { createFilePickerButton } from "../common/file-input.js";
import { formatTimestamp } from "../common/formatting.js";
import { createAsyncElement, loadContent, renderEmptyState } from "../common/notifications.js";
import { renderPager } from "../common/pager.js";
import { buildRouteHash } from "../common/router.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { buildCollectionPath, invalidateTopic, readResource } from "../state/store.js";
import { listPickedFiles } from "./directories.js";
import { promptForImport } from "./import-dialog.js";
import { fetchJobs, isActive, waitForJob } from "./jobs.js";

const REPORT_PAGE_SIZE = 100;
const OUTCOME_LABELS = {
  failed: "failed",
  warning: "with a warning",
  added: "added",
  updated: "given labels or metadata",
  replaced: "replaced",
  repeat: "already stored",
  ignored: "ignored",
};

function createImportReport(job, signal) {
  const reportContainer = h("div");
  const showOutcome = (outcome, offset = 0) => {
    for (const [buttonOutcome, button] of outcomeButtons)
      button.ariaPressed = buttonOutcome === outcome;
    const render = async (loadSignal) => {
      const { files, total } = await readResource(`jobs/${job.id}/report`, {
        query: { outcome, offset, limit: REPORT_PAGE_SIZE },
        signal: loadSignal,
      });
      const rows = files.map((entry) => [
        entry.file,
        OUTCOME_LABELS[entry.outcome],
        adaptServerMessage(entry.detail),
      ]);
      return (
        total > 0 && [
          createTable(["File", "Outcome", "Reason"], rows),
          renderPager(offset, REPORT_PAGE_SIZE, total, (nextOffset) =>
            showOutcome(outcome, nextOffset),
          ),
        ]
      );
    };
    loadContent(reportContainer, "Reading the report…", render, signal);
  };
  // An interrupted job has no counts, but its report lists the files that it processed.
  const reportedOutcomes = Object.entries(OUTCOME_LABELS).filter(
    ([outcome]) => job.result?.[outcome],
  );
  const outcomeButtons = (job.result ? reportedOutcomes : [[null, "Show the files"]]).map(
    ([outcome, label]) => [
      outcome,
      createButton(
        job.result ? `${job.result[outcome].toLocaleString()} ${label}` : label,
        () => showOutcome(outcome),
        { class: outcome === "failed" && "failed" },
      ),
    ],
  );
  return {
    outcomeButtons: outcomeButtons.map(([, button]) => button),
    reportContainer,
    showOutcome,
  };
}

function renderImportJob({ collection }, initialJob, isLatest, signal) {
  const progress = h("div");
  const render = async (loadSignal) => {
    const job = await waitForJob(initialJob, progress, loadSignal);
    setChildren(progress);
    if (isActive(initialJob)) invalidateTopic(buildCollectionPath(collection.name));
    const { outcomeButtons, reportContainer, showOutcome } = createImportReport(job, loadSignal);
    if (isLatest && job.result?.failed) showOutcome("failed");
    const searchLink =
      isLatest &&
      h(
        "a",
        { class: "button primary", href: buildRouteHash("search", collection.name) },
        "Search the collection",
      );
    const state = { done: "Finished", failed: "Failed", cancelled: "Cancelled" }[job.state];
    return [
      h(
        "div",
        { class: "row" },
        h("b", {}, state),
        outcomeButtons,
        h("span", { class: "spacer" }),
        searchLink,
      ),
      job.error && h("p", { class: "error", role: "alert" }, adaptServerMessage(job.error)),
      reportContainer,
    ];
  };
  return h(
    "section",
    { class: "box import" },
    h("h3", {}, formatTimestamp(initialJob.created)),
    progress,
    createAsyncElement({ class: "stack" }, null, render, signal),
  );
}

export async function renderImportTab(context, signal) {
  const { collection } = context;
  const onFiles = (files) => promptForImport(collection, listPickedFiles(files));
  const jobs = await fetchJobs(collection, "import", signal);
  const dropZone = renderEmptyState(
    "Drop a directory, an archive or images here",
    "Directory names become labels. Masks, manifests, COCO, LabelMe, YOLO, VOC and USPTO grants are recognized.",
    createFilePickerButton("Choose a directory", onFiles, {
      directory: true,
      class: jobs.length ? null : "primary",
    }),
    createFilePickerButton("Choose an archive or files", onFiles),
  );
  dropZone.classList.add("drop-zone");
  return h(
    "div",
    { class: "page narrow" },
    dropZone,
    jobs.map((job, index) => renderImportJob(context, job, index === 0, signal)),
  );
}

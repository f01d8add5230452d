// Job polling, and the layout of tabs that show a job's result.

import { createButton, h, setChildren } from "../common/dom.js";
import { formatTimestamp } from "../common/formatting.js";
import { loadContent, renderEmptyState } from "../common/notifications.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { sleep } from "../common/timing.js";
import { hasRole } from "../state/account.js";
import { buildCollectionPath, mutateResource, readResource } from "../state/store.js";

const POLL_INTERVAL_SECONDS = 0.5;

export const isActive = ({ state }) => ["queued", "running"].includes(state);

export async function fetchJobs({ name }, kind, signal) {
  const { jobs } = await readResource(buildCollectionPath(name, "jobs"), {
    query: { limit: 50 },
    signal,
  });
  return jobs.filter((job) => job.kind === kind);
}

/** Show the progress of `job` in `element` until it ends, and return its final state. */
export async function waitForJob(job, element, signal) {
  const progressBar = h("progress", { "aria-label": "Progress" });
  const statusText = h("span", { class: "muted" });
  const cancelButton = createButton("Cancel", () =>
    mutateResource(`jobs/${job.id}`, { method: "DELETE" }),
  );
  if (isActive(job))
    setChildren(
      element,
      h(
        "div",
        { class: "row progress" },
        progressBar,
        statusText,
        hasRole("write") && cancelButton,
      ),
    );
  while (isActive(job)) {
    if (job.total) Object.assign(progressBar, { max: job.total, value: job.done });
    const stateLabel = job.state === "queued" ? "Queued" : "Starting";
    setChildren(
      statusText,
      job.total ? `${job.done.toLocaleString()} of ${job.total.toLocaleString()}` : stateLabel,
    );
    await sleep(POLL_INTERVAL_SECONDS);
    job = await readResource(`jobs/${job.id}`, { signal, isFresh: true });
  }
  return job;
}

/** Render the latest job of `kind` with `renderResult`, and a button that starts one at `route`. */
export async function renderJobTab(
  collection,
  { kind, route, query, action, purpose },
  renderResult,
  signal,
) {
  const element = h("div", { class: "job" });
  const showJob = (initialJob) => {
    const render = async (loadSignal) => {
      const job = initialJob && (await waitForJob(initialJob, element, loadSignal));
      const startJob = async () =>
        showJob(
          await mutateResource(buildCollectionPath(collection.name, route), {
            method: "POST",
            query,
            topic: "jobs",
          }),
        );
      if (job?.state !== "done") {
        const errorMessage =
          job?.error &&
          h(
            "p",
            { class: "error", role: "alert" },
            `The last run failed: ${adaptServerMessage(job.error)}`,
          );
        return [
          renderEmptyState(
            purpose,
            "It runs in the background, and the result is stored.",
            createButton(action, startJob, { class: "primary" }),
          ),
          errorMessage,
        ];
      }
      const caption = h(
        "span",
        { class: "muted" },
        `${purpose}. As of ${formatTimestamp(job.created)}.`,
      );
      return renderResult(
        job.result,
        h("div", { class: "row" }, caption, createButton("Run again", startJob)),
        loadSignal,
      );
    };
    loadContent(element, null, render, signal);
  };
  const [latestJob] = await fetchJobs(collection, kind, signal);
  // The job is fetched again because the job list omits large results.
  showJob(latestJob && (await readResource(`jobs/${latestJob.id}`, { signal })));
  return element;
}

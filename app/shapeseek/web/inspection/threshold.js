// The Threshold screen: the trade-off between false rejects and escapes in the latest evaluation.

import { fetchJobs, isActive, waitForJob } from "../collections/jobs.js";
import { createButton, createField, h, setChildren } from "../common/dom.js";
import { formatTimestamp } from "../common/formatting.js";
import { getRouteState, setRouteState } from "../common/router.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { hasRole } from "../state/account.js";
import { createLiveElement } from "../state/live-element.js";
import { buildCollectionPath, mutateResource, readResource } from "../state/store.js";
import { renderFrameCard } from "./frames.js";
import { createHistogram } from "./histogram.js";
import { fetchCollection, formatRate, formatScore, saveSettings } from "./model.js";

const MAX_LISTED_ERRORS = 12;

/** Return the newest job that evaluated the anomaly model, and the `error` of a newer failed one. */
async function fetchEvaluation(collection, progress, signal) {
  const jobs = await fetchJobs(collection, "evaluate", signal);
  let error = null;
  for (const [index, listedJob] of jobs.entries()) {
    // The job list omits large results.
    const job = isActive(listedJob)
      ? await waitForJob(listedJob, progress, signal)
      : await readResource(`jobs/${listedJob.id}`, { signal });
    setChildren(progress);
    if (index === 0) error = job.error;
    if (job.result?.inspection) return { job, error };
  }
  return { job: null, error };
}

/** Order the evaluated points by threshold, with the collection's own rate among them. */
const listPoints = ({ targets, operating_point: operatingPoint }) =>
  [
    ...new Map([...targets, operatingPoint].map((point) => [point.target_rate, point])).values(),
  ].sort((a, b) => b.target_rate - a.target_rate);

function renderErrors(name, title, frames, totalCount) {
  const rate = totalCount ? ` (${formatRate(frames.length / totalCount)})` : "";
  const renderCard = (frame) =>
    renderFrameCard(name, frame, [`score ${formatScore(frame.anomaly_score)}`]);
  return h(
    "section",
    { class: "box stack" },
    h(
      "h3",
      {},
      totalCount
        ? `${title}: ${frames.length} of ${totalCount}${rate}`
        : `${title}: unknown without labeled defects`,
    ),
    frames.length > 0 &&
      h("ul", { class: "cards small" }, frames.slice(0, MAX_LISTED_ERRORS).map(renderCard)),
  );
}

function renderControl({ name, false_reject_rate: storedRate }, evaluation) {
  const points = listPoints(evaluation);
  const goodFrames = evaluation.frames.filter((frame) => frame.is_good);
  const defectiveFrames = evaluation.frames.filter((frame) => !frame.is_good);
  const listScores = (frames) => frames.map((frame) => frame.anomaly_score);
  const histogram = createHistogram(
    listScores(goodFrames),
    listScores(defectiveFrames),
    points.map(({ threshold }) => threshold),
  );
  const slider = h("input", { type: "range", max: points.length - 1, "data-key": "rate" });
  const initialRate = getRouteState()?.rate ?? storedRate;
  slider.value = Math.max(
    points.findLastIndex((point) => point.target_rate >= initialRate),
    0,
  );
  const output = h("output");
  const errors = h("div", { class: "error-lists" });
  const applyRate = async () => {
    await saveSettings(name, { false_reject_rate: points[slider.value].target_rate });
    setRouteState(null);
  };
  const applyButton = createButton("Apply", applyRate, { class: "primary" });
  const showPoint = () => {
    const { threshold, target_rate: rate } = points[slider.value];
    const isRejected = (frame) => frame.anomaly_score > threshold || frame.status === "invalid";
    histogram.showThreshold(threshold);
    slider.ariaValueText = `${formatScore(threshold)}, for a target false reject rate of ${formatRate(rate)}`;
    setChildren(output, slider.ariaValueText, rate !== storedRate && h("b", {}, " Not applied."));
    applyButton.disabled = rate === storedRate;
    setChildren(
      errors,
      renderErrors(
        name,
        "False rejects",
        goodFrames.filter(isRejected).toReversed(),
        goodFrames.length,
      ),
      renderErrors(
        name,
        "Escapes",
        defectiveFrames.filter((frame) => !isRejected(frame)),
        defectiveFrames.length,
      ),
    );
  };
  slider.addEventListener("input", showPoint);
  slider.addEventListener("change", () =>
    setRouteState({ rate: points[slider.value].target_rate }),
  );
  showPoint();
  return [
    h(
      "div",
      { class: "box stack" },
      histogram.element,
      createField("Threshold", slider),
      h(
        "div",
        { class: "row" },
        output,
        h("span", { class: "spacer" }),
        hasRole("admin") && applyButton,
      ),
    ),
    errors,
  ];
}

function renderCalibration({ held_out_scores: scores, threshold }) {
  const histogram = createHistogram(scores, [], [threshold]);
  histogram.showThreshold(threshold);
  return h("div", { class: "box" }, histogram.element);
}

export function renderThresholdScreen({ name }, signal) {
  const progress = h("div");
  const startEvaluation = () =>
    mutateResource(buildCollectionPath(name, "evaluations"), {
      json: { inspection: true },
      topic: "jobs",
    });
  const render = async (loadSignal) => {
    const collection = await fetchCollection(name, loadSignal);
    const { job, error } = await fetchEvaluation(collection, progress, loadSignal);
    const calibration = collection.anomaly_model?.calibration;
    const caption = job
      ? `Each labeled frame was scored by a model trained without it. As of ${formatTimestamp(job.created)}.`
      : "Evaluate the labeled frames to compare thresholds by their false rejects and escapes.";
    return [
      h(
        "div",
        { class: "row" },
        h("h2", {}, `Target false reject rate: ${formatRate(collection.false_reject_rate)}`),
        h("span", { class: "spacer" }),
        createButton(job ? "Evaluate again" : "Evaluate", startEvaluation, {
          class: !job && "primary",
        }),
      ),
      h(
        "p",
        { class: "muted" },
        caption,
        job && collection.min_defect_area > 0 && " The counts ignore the minimum defect size.",
      ),
      error &&
        h(
          "p",
          { class: "error", role: "alert" },
          `The last evaluation failed: ${adaptServerMessage(error)}`,
        ),
      job
        ? renderControl(collection, job.result.inspection)
        : calibration && renderCalibration(calibration),
    ];
  };
  return h(
    "div",
    { class: "page narrow" },
    progress,
    createLiveElement({ class: "stack" }, [buildCollectionPath(name), "jobs"], render, signal),
  );
}

// The state of a collection's anomaly model: reading it, changing its settings, following training.

import { formatCount } from "../common/formatting.js";
import { UserFacingError, showNotification } from "../common/notifications.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { sleep } from "../common/timing.js";
import { h } from "../common/dom.js";
import {
  buildCollectionPath,
  invalidateTopic,
  mutateResource,
  readResource,
} from "../state/store.js";

const POLL_INTERVAL_SECONDS = 1;

export const formatScore = (score) => score.toFixed(2);

export const formatRate = (rate) =>
  rate.toLocaleString([], { style: "percent", maximumSignificantDigits: 2 });

export const fetchCollection = (name, signal) =>
  readResource(buildCollectionPath(name), { signal });

export const isTraining = ({ pending, error }) => pending > 0 && !error;

export function describeModel({ anomaly_model: model, frozen }) {
  if (!model) return "No anomaly model";
  return [
    `Version ${model.version}`,
    model.pinned && "pinned",
    frozen && "frozen",
    `threshold ${formatScore(model.calibration.threshold)}`,
    formatCount(model.calibration.frame_count, "good frame"),
  ]
    .filter(Boolean)
    .join(" · ");
}

export const patchCollection = (name, settings) =>
  mutateResource(buildCollectionPath(name), { method: "PATCH", json: settings });

/** Store the inspection `settings`, and report when they take effect. */
export async function saveSettings(name, settings) {
  const { frozen, pinned_model: pinnedVersion } = await patchCollection(name, settings);
  showNotification(
    frozen || pinnedVersion
      ? "Saved, but not in effect while the model is pinned or frozen."
      : "Saved. It takes effect with the next model version.",
  );
}

/** Poll until training ends or activates another version, which the server does not announce. */
async function watchTraining({ name, model }, signal) {
  const path = buildCollectionPath(name);
  while (!signal.aborted) {
    await sleep(POLL_INTERVAL_SECONDS);
    try {
      const latest = await readResource(path, { signal, isFresh: true });
      if (isTraining(latest) && latest.model === model) continue;
    } catch (error) {
      if (signal.aborted) return;
      // The views read the collection again, and show the failure with a retry button.
      if (!(error instanceof UserFacingError)) throw error;
    }
    return invalidateTopic(path);
  }
}

export async function renderModelStatus(name, signal) {
  const collection = await fetchCollection(name, signal);
  if (isTraining(collection)) watchTraining(collection, signal);
  const problems = [collection.error, ...collection.warnings.map(({ detail }) => detail)];
  return [
    h("p", { role: "status" }, describeModel(collection), isTraining(collection) && " · updating…"),
    problems.filter(Boolean).map((text) => h("p", { class: "error" }, adaptServerMessage(text))),
  ];
}

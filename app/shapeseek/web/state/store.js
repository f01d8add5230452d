// The page's only access to server state. Views read through it, never keep or patch a copy, and
// render again when a `topic` that they watch changes: a collection's path, "searches" or "jobs".

import { h } from "../common/dom.js";
import { sendRequest } from "./http.js";
import { PromiseCache } from "./promise-cache.js";

const resourceCache = new PromiseCache(200);
// By topic, because a result is expensive and only a change of its collection outdates it.
const resultCaches = new Map();
const imageCache = new PromiseCache(1500, ({ url }) => URL.revokeObjectURL(url));
const watchers = new Set();
const changedTopics = new Set();
const otherTabs = new BroadcastChannel(`shapeseek ${location.pathname}`);
let activeMutationCount = 0;

export const buildCollectionPath = (name, ...rest) =>
  ["collections", ...[name, ...rest].map(encodeURIComponent)].join("/");

function getTopic(path) {
  const [section, name] = path.split("/");
  return section === "collections" && name ? `${section}/${name}` : section;
}

async function requestJson(path, options) {
  const response = await sendRequest(path, options);
  return response.status === 204 ? null : response.json();
}

/** GET `path`. The result is shared, so it must not be modified. `isFresh` bypasses the cache. */
export async function readResource(path, { query, signal, isFresh = false } = {}) {
  if (isFresh) return requestJson(path, { query, signal });
  const key = JSON.stringify([path, query]);
  const resource = await resourceCache.get(key, () => requestJson(path, { query }));
  signal?.throwIfAborted();
  return resource;
}

/** POST a `form` or `json` that stores nothing, as a search does. A `cacheKey` caches the result. */
export function computeResult(path, { signal, cacheKey, ...body }) {
  if (!cacheKey) return requestJson(path, { ...body, signal, isIdempotent: true });
  const topic = getTopic(path);
  if (!resultCaches.has(topic)) resultCaches.set(topic, new PromiseCache(80));
  return resultCaches
    .get(topic)
    .get(`${path} ${cacheKey}`, () => requestJson(path, { ...body, isIdempotent: true }));
}

export const readBlob = async (path) => (await sendRequest(path)).blob();

/** GET an image as { url, headers }. It is cached for a minute, or until `version` changes. */
export function readImage(path, query, version) {
  const key = JSON.stringify([path, query, version, Math.floor(Date.now() / 60_000)]);
  return imageCache.get(key, async () => {
    const response = await sendRequest(path, { query });
    return { url: URL.createObjectURL(await response.blob()), headers: response.headers };
  });
}

/** Save the response as the file `name`. It is fetched first, as a link cannot send the API key. */
export async function downloadFile(path, name) {
  const href = URL.createObjectURL(await readBlob(path));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Change server state, and return the response, from which the caller reports the outcome.
 * `options` are those of `sendRequest`, and the changed `topic` if it is not that of `path`.
 */
export async function mutateResource(path, { topic = getTopic(path), ...options }) {
  activeMutationCount++;
  try {
    return await requestJson(path, options);
  } finally {
    activeMutationCount--;
    // A request that failed may still have been applied.
    invalidateTopic(topic);
  }
}

/** Announce to all tabs that `topic` has changed, as when a job that writes to it ends. */
export function invalidateTopic(topic) {
  otherTabs.postMessage(topic);
  invalidateLocally(topic);
}

function invalidateLocally(topic) {
  resourceCache.clear();
  resultCaches.delete(topic);
  changedTopics.add(topic);
  // The delay merges a sequence of mutations into one notification.
  setTimeout(notifyWatchers);
}

function notifyWatchers() {
  if (activeMutationCount) return;
  const affectedWatchers = [...watchers].filter(({ topics }) =>
    topics.some((topic) => changedTopics.has(topic)),
  );
  changedTopics.clear();
  for (const { listener } of affectedWatchers) listener();
}

/**
 * Call `listener` after a change of `topics` (one or a list) in any tab, until `signal` aborts.
 * Unless `isExpensive`, it is also called when the user returns to the tab, because changes by
 * other clients are not announced.
 */
export function watchTopics(topics, listener, signal, { isExpensive = false } = {}) {
  if (signal.aborted) return;
  const watcher = { topics: [topics].flat(), listener, isExpensive };
  watchers.add(watcher);
  signal.addEventListener("abort", () => watchers.delete(watcher));
}

/** Make the next view start from the server's current state. Previews depend on no stored state. */
export function clearCaches() {
  resourceCache.clear();
  for (const topic of resultCaches.keys()) if (topic !== "preview") resultCaches.delete(topic);
}

otherTabs.onmessage = ({ data }) => invalidateLocally(data);
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  resourceCache.clear();
  for (const { listener, isExpensive } of [...watchers]) if (!isExpensive) listener();
});

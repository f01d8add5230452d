// The HTTP transport, which only store.js imports. Paths are relative, so the page works under a
// proxy's path prefix.

import { UserFacingError, showNotification } from "../common/notifications.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { sleep } from "../common/timing.js";
import { getApiKey, handleRejectedKey } from "./session.js";

const MAX_RETRIES = 4;
const MAX_RETRY_AFTER_SECONDS = 15;

const omitNullValues = (pairs) => pairs.filter(([, value]) => value != null);

function buildRequestBody({ form, json }) {
  if (json) return new Blob([JSON.stringify(json)], { type: "application/json" });
  if (!form) return undefined;
  const data = new FormData();
  for (const [name, value] of omitNullValues(form)) data.append(name, value);
  return data;
}

async function parseErrorResponse(response) {
  const { detail, advice, code } = await response.json().catch(() => ({}));
  const error = new UserFacingError(
    adaptServerMessage(detail) ||
      `The server or a proxy responded with HTTP status ${response.status}.`,
    adaptServerMessage(advice) || "Reload the page, and ask the administrator if this persists.",
  );
  return Object.assign(error, { status: response.status, code });
}

/**
 * Send a request and return its response. `options.form` is a list of [name, value] pairs, and
 * `options.query` is an object. Status 429 and 503 are retried for GET requests, and for others if
 * `options.isIdempotent` is true.
 */
export async function sendRequest(path, options = {}) {
  const { method = options.form || options.json ? "POST" : "GET", query, signal } = options;
  const queryString = query ? `?${new URLSearchParams(omitNullValues(Object.entries(query)))}` : "";
  let remainingRetries = options.isIdempotent || method === "GET" ? MAX_RETRIES : 0;
  for (;;) {
    const key = getApiKey();
    const headers = key ? { Authorization: `Bearer ${key}` } : {};
    // The HTTP cache must revalidate: its copy may predate a change, or belong to another key.
    const request = { method, headers, signal, cache: "no-cache", body: buildRequestBody(options) };
    const response = await fetch(`v1/${path}${queryString}`, request).catch(() => {
      signal?.throwIfAborted();
      throw new UserFacingError(
        "The server is unreachable.",
        "Check that it is running, and try again.",
      );
    });
    if (response.ok) return response;
    const retryAfterSeconds = Number(response.headers.get("Retry-After") ?? 1);
    if (response.status === 401) {
      if (key === getApiKey()) await handleRejectedKey();
    } else if (
      [429, 503].includes(response.status) &&
      retryAfterSeconds <= MAX_RETRY_AFTER_SECONDS &&
      remainingRetries > 0
    ) {
      remainingRetries--;
      if (retryAfterSeconds > 1)
        showNotification(`${(await parseErrorResponse(response)).message} Trying again shortly…`);
      // Jitter keeps the requests of one grid from being retried simultaneously.
      await sleep(retryAfterSeconds * (1 + Math.random() / 2));
    } else {
      throw await parseErrorResponse(response);
    }
  }
}

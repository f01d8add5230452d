// The session: one user's API key, and everything that this tab stores while it is valid.

import { createField, createForm, createSubmitButton, h, showDialog } from "../common/dom.js";

let pendingPrompt = null;
let hasEnded = false;

export const getApiKey = () => sessionStorage.getItem("key");

/** Whether the server has accepted this tab's user, who may since have left work in it. */
export const isSessionActive = () => !hasEnded && sessionStorage.getItem("active") !== null;

export const activateSession = () => sessionStorage.setItem("active", "true");

/** Erase the user's state. The next sign-in dialog shows `reason`. */
export function endSession(reason = null) {
  hasEnded = true;
  const eraseStorage = () => {
    sessionStorage.clear();
    if (reason) sessionStorage.setItem("reason", reason);
  };
  eraseStorage();
  // A pending callback can still write before the page unloads.
  addEventListener("pagehide", eraseStorage);
  document.body.replaceChildren();
  // Loading a new document discards everything in memory.
  location.replace(location.pathname);
}

/** Resolve once there is a new key to try. The promise never settles if the session ends. */
export function handleRejectedKey() {
  if (isSessionActive()) {
    const cause = getApiKey() ? "Your key is no longer valid" : "The server now requires a key";
    endSession(`${cause}, so this tab's query files, marks and unsaved notes were erased.`);
  }
  return hasEnded ? new Promise(() => {}) : promptForApiKey();
}

/** Concurrent callers share one dialog. */
function promptForApiKey() {
  pendingPrompt ??= new Promise((resolve) => {
    const input = h("input", {
      name: "key",
      type: "password",
      autocomplete: "off",
      required: true,
      pattern: " *[!-~]+ *",
    });
    const storeKey = ({ key }) => {
      sessionStorage.clear();
      sessionStorage.setItem("key", key.trim());
      element.close();
    };
    const reason = getApiKey() ? "That key was not accepted." : sessionStorage.getItem("reason");
    const element = showDialog(
      "This server requires an API key",
      createForm(
        storeKey,
        { class: "stack" },
        reason && h("p", { class: "error", role: "alert" }, reason),
        h("p", {}, "Ask the server's administrator for one. It is stored in this tab only."),
        createField("Key", input),
        h("div", { class: "row end" }, createSubmitButton("Sign in")),
      ),
      { closedby: "none" },
    );
    element.addEventListener("close", () => {
      pendingPrompt = null;
      resolve();
    });
  });
  return pendingPrompt;
}

// A document restored from the back/forward cache may hold the memory of an ended session.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  document.body.replaceChildren();
  location.reload();
});

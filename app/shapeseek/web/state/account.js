// The owner and role of this tab's API key. Views hide the controls that the role does not permit.

import { createButton, h, setChildren } from "../common/dom.js";
import { activateSession, endSession, getApiKey } from "./session.js";
import { readResource } from "./store.js";

// Each role includes the permissions of the roles before it.
const ROLES = ["read", "write", "admin"];

let principal = null;

/** Fetch the principal once. Another key always starts in a new document. */
export async function loadPrincipal() {
  if (principal) return;
  principal = await readResource("me");
  activateSession();
  setChildren(
    document.getElementById("account"),
    getApiKey() && [
      h("span", { class: "muted" }, `${principal.owner} (${principal.role})`),
      createButton("Sign out", () => endSession(), { class: "borderless" }),
    ],
  );
}

export const getOwner = () => principal.owner;

export const hasRole = (role) => ROLES.indexOf(principal.role) >= ROLES.indexOf(role);

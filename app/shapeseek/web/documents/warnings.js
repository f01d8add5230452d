// The `warnings` of a search response.

import { h } from "../common/dom.js";
import { adaptServerMessage } from "../common/server-messages.js";

export const renderWarnings = (warnings) =>
  warnings.length > 0 &&
  h(
    "ul",
    { class: "caution warnings", "aria-label": "Warnings" },
    warnings.map(({ detail }) => h("li", {}, adaptServerMessage(detail))),
  );

// Entry point: registers the routes, the header controls and the global error handler.

import { renderCollectionList } from "./collections/list.js";
import { renderCollection } from "./collections/view.js";
import { showHelp } from "./common/help.js";
import { bindKeys } from "./common/keyboard.js";
import { reportError } from "./common/notifications.js";
import { startRouter } from "./common/router.js";
import { renderInspectionList } from "./inspection/list.js";
import { renderInspection } from "./inspection/view.js";
import { renderSavedSearch } from "./saved/detail.js";
import { renderSavedSearchList } from "./saved/list.js";
import { renderSearchView } from "./search/view.js";

addEventListener("unhandledrejection", (event) => {
  if (reportError(event.reason)) event.preventDefault();
});
// By default, a file dropped outside a drop target would replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

document.getElementById("help").onclick = showHelp;
bindKeys({ "?": showHelp });

startRouter(document.querySelector("main"), {
  search: renderSearchView,
  inspection: (context) => (context.path.length ? renderInspection : renderInspectionList)(context),
  collections: (context) =>
    (context.path.length ? renderCollection : renderCollectionList)(context),
  saved: (context) => (context.path.length ? renderSavedSearch : renderSavedSearchList)(context),
});

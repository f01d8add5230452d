// The dialog that lists the keyboard shortcuts.

import { createDescriptionList, createDialogActions, h, showDialog } from "./dom.js";

const SHORTCUTS = {
  "The query": [
    ["Ctrl+V", "Search by the image on the clipboard"],
    ["← → ↑ ↓", "On the image: move the box. With Shift, resize it."],
    ["Enter", "Search by that box"],
    ["Delete", "Search by the whole page"],
  ],
  Hits: [
    ["← → ↑ ↓", "Move through the grid"],
    ["Enter", "Compare with the query"],
    ["y n", "Mark as relevant, or as not"],
    ["f", "Search again with the marks"],
    ["s", "Save the search"],
  ],
  Comparing: [
    ["← →", "Previous and next hit"],
    ["↑ ↓", "Through the hit's document"],
    ["o a p", "Overlay, align, matched points"],
    ["Shift+arrows", "Pan"],
    ["+ - 0", "Zoom in, out, and to fit"],
    ["r m", "Rotate by 90°, mirror"],
    ["d", "Skeleton or contour"],
    ["Esc", "Back to the grid"],
  ],
  Reviewing: [
    ["Space", "Select. With Shift, all since the last."],
    ["l", "Type a label for the selection"],
  ],
};

export function showHelp() {
  const renderKeys = (names) => names.split(" ").map((name) => h("kbd", {}, name));
  const sections = Object.entries(SHORTCUTS).map(([title, rows]) =>
    h(
      "section",
      {},
      h("h3", {}, title),
      createDescriptionList(rows.map(([names, description]) => [renderKeys(names), description])),
    ),
  );
  showDialog("Keyboard", [h("div", { class: "help" }, sections), createDialogActions("Close")], {
    class: "wide",
  });
}

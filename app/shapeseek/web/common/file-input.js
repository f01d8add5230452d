// File input by drag and drop or by the file picker.

import { createButton, h } from "./dom.js";

/** Call `onFiles` with the `DataTransfer` when files are dropped on `element`. */
export function addDropHandler(element, onFiles) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  element.addEventListener("dragover", (event) =>
    element.classList.toggle("drag-over", hasFiles(event)),
  );
  element.addEventListener("dragleave", () => element.classList.remove("drag-over"));
  element.addEventListener("drop", (event) => {
    element.classList.remove("drag-over");
    if (hasFiles(event)) onFiles(event.dataTransfer);
  });
  return element;
}

/** Create a button that opens the file picker and calls `onFiles` with the selected files. */
export function createFilePickerButton(
  label,
  onFiles,
  { directory = false, multiple = true, ...attributes } = {},
) {
  const openPicker = () => {
    const input = h("input", { type: "file", multiple, webkitdirectory: directory });
    input.onchange = () => input.files.length && onFiles([...input.files]);
    input.click();
  };
  return createButton(label, openPicker, attributes);
}

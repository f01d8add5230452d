import { createButton, h } from "./dom.js";

/** Render previous and next buttons, or return false if `total` fits on one page. */
export function renderPager(offset, pageSize, total, onChange) {
  const range = `${offset + 1}–${Math.min(offset + pageSize, total)} of ${total.toLocaleString()}`;
  const createPageButton = (label, targetOffset) =>
    createButton(label, () => onChange(targetOffset), {
      disabled: targetOffset < 0 || targetOffset >= total,
      "data-key": label,
    });
  return (
    total > pageSize &&
    h(
      "div",
      { class: "row" },
      createPageButton("Previous", offset - pageSize),
      h("span", { class: "muted" }, range),
      createPageButton("Next", offset + pageSize),
    )
  );
}

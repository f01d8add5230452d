// A date field that shows only a date that applies.

import { createField, h, setChildren } from "../common/dom.js";

/** Return { element, show(date) }. `onCommit` receives an ISO date, or null for none. */
export function createDateInput(label, onCommit) {
  const errorText = h("span", { class: "error", role: "alert" });
  let appliedDate = "";
  let isTyping = false;
  const commit = () => {
    if (input.validity.valid) {
      if (input.value !== appliedDate) onCommit(input.value || null);
      return;
    }
    input.value = appliedDate;
    const consequence = appliedDate
      ? `The cut-off is still ${appliedDate}.`
      : "No cut-off applies.";
    setChildren(errorText, `That date is incomplete or does not exist. ${consequence}`);
  };
  // The input fires "change" for each digit, so a typed date is committed on blur or Enter.
  const input = h("input", {
    type: "date",
    // A year typed with two digits would otherwise exclude everything.
    min: "1000-01-01",
    max: "9999-12-31",
    onpointerdown: () => (isTyping = false),
    onkeydown: ({ key }) => {
      if (key === "Enter") commit();
      else isTyping = true;
    },
    onchange: () => {
      if (!isTyping) commit();
    },
    onblur: commit,
  });
  const show = (date) => {
    if ((date ?? "") === appliedDate) return;
    appliedDate = date ?? "";
    input.value = appliedDate;
    setChildren(errorText);
  };
  return { element: h("span", { class: "row" }, createField(label, input), errorText), show };
}

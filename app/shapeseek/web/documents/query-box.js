// The text box of a query, which takes a description, or the number or id of a stored document.

import { createButton, createForm, createSubmitButton, h, setChildren } from "../common/dom.js";
import { getQueryCacheKey } from "../search/query.js";
import { fetchDocumentView, findDocumentIds, isPatentNumber } from "./lookup.js";

const MAX_TEXT_LENGTH = 1000;

export function renderQueryBox(search) {
  const { name, neural } = search.collection;
  const input = h("input", {
    type: "search",
    name: "text",
    maxlength: MAX_TEXT_LENGTH,
    autocomplete: "off",
    placeholder: neural ? "A description, or a patent number" : "A patent number or document id",
    "aria-label": "Description or patent number",
    // The box's clear button and Escape submit nothing, but must not leave the text applied.
    oninput: () => !input.value && applyText(""),
  });
  const message = h("div", { class: "row caution", role: "status" });
  const applyText = (text) =>
    text !== (search.query.options.text ?? "") && search.setOptions({ text: text || null });
  const searchByDocument = async (id) =>
    search.start([await fetchDocumentView(name, id)], { text: null });

  async function submitText() {
    const text = input.value.trim();
    const ids = text ? await findDocumentIds(name, text) : [];
    // The user may have left the page during the lookup.
    if (!input.isConnected) return;
    setChildren(message);
    if (ids.length === 1) await searchByDocument(ids[0]);
    else if (ids.length)
      setChildren(
        message,
        "Several documents have that number:",
        ids.map((id) => createButton(id, () => searchByDocument(id))),
      );
    else if (isPatentNumber(text))
      setChildren(message, `No document in ${name} has the number ${text}. Drop its PDF instead.`);
    else await applyText(text);
  }

  let shownQueryKey = null;
  search.addEventListener("change", () => {
    // A change of the collection must not erase what the user is typing.
    if (shownQueryKey === getQueryCacheKey(search.query)) return;
    shownQueryKey = getQueryCacheKey(search.query);
    input.value = search.query.options.text ?? "";
    setChildren(message);
  });
  const attributes = { class: "row query-box", role: "search" };
  return createForm(submitText, attributes, input, createSubmitButton("Find"), message);
}

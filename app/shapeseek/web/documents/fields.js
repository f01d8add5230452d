// The editable metadata of a document, with the source of each field and the doubtful ones.

import { h, setChildren } from "../common/dom.js";
import { formatValue } from "../common/formatting.js";
import { UserFacingError } from "../common/notifications.js";
import { adaptServerMessage } from "../common/server-messages.js";
import { hasRole } from "../state/account.js";

// These are offered even if they are empty.
const FIELD_LABELS = {
  number: "Number",
  kind_code: "Kind code",
  title: "Title",
  date: "Publication date",
  first_publication_date: "First published",
  filing_date: "Filing date",
  priority_date: "Priority date",
  assignee: "Assignee",
  class: "US class",
  locarno: "Locarno",
  cpc: "CPC",
  ipc: "IPC",
  citations: "Citations",
  captions: "Captions",
};
const DATE_FIELDS = ["date", "first_publication_date", "filing_date", "priority_date"];
const LIST_FIELDS = ["class", "cpc", "ipc", "citations", "captions"];
const SOURCE_LABELS = {
  user: "Entered or imported",
  "text-layer": "From the PDF's text",
  ocr: "Read by OCR",
  "sheet-header": "From a sheet's header",
  "file-name": "From the file name",
  description: "From the description",
};

// Editing a number or an object as text would change its type.
const isText = (value) => [value ?? ""].flat().every((item) => typeof item === "string");

const formatFieldValue = (value) => [value ?? ""].flat().map(formatValue).join("\n");

/** `Date` rolls a day such as June 31 over, which the comparison detects. */
const isIsoDate = (text) =>
  /^[1-9]\d{3}-/.test(text) && new Date(text).toJSON()?.slice(0, 10) === text;

/** Return the metadata value for the typed `text`, or null to remove the field. */
function parseFieldValue(field, text, isList) {
  const value = text.trim();
  if (!value) return null;
  if (DATE_FIELDS.includes(field) && !isIsoDate(value))
    throw new UserFacingError(`“${value}” is not an existing date in the form YYYY-MM-DD.`);
  return isList ? value.split(/\s*\n\s*/) : value;
}

function renderField(editor, field) {
  const storedValue = editor.record.metadata[field];
  const isList = LIST_FIELDS.includes(field) || Array.isArray(storedValue);
  const label = Object.hasOwn(FIELD_LABELS, field) ? FIELD_LABELS[field] : field;
  const isDate = DATE_FIELDS.includes(field);
  const control = h(isDate ? "input" : "textarea", {
    rows: !isDate && 1,
    placeholder: isDate ? "YYYY-MM-DD" : isList && "One on each line",
    readonly: !hasRole("write") || !isText(storedValue),
    "aria-label": label,
  });
  const [, problemElement] = editor.bind(
    field,
    control,
    ({ metadata }) => formatFieldValue(metadata[field]),
    (text) => ({ metadata: { [field]: parseFieldValue(field, text, isList) } }),
  );
  const sourceElement = h("small", { class: "muted" });
  const cautionElement = h("p", { class: "caution" });
  const element = h(
    "div",
    { class: "document-field", role: "group", "aria-label": `${label} field` },
    h("span", { class: "muted" }, label),
    h("div", {}, control, cautionElement, problemElement),
    sourceElement,
  );
  const showOrigin = ({ metadata, sources, doubts }, regionRefs) => {
    const doubt = Object.hasOwn(doubts, field) && adaptServerMessage(doubts[field]);
    const overrides = new Set(
      regionRefs.map((regionRef) => formatValue(regionRef.metadata[field])),
    );
    overrides.delete(formatValue(metadata[field]));
    setChildren(sourceElement, SOURCE_LABELS[sources[field]]);
    setChildren(
      cautionElement,
      doubt && `Doubtful, so left empty. ${doubt} `,
      overrides.size > 0 &&
        `Some of its images have their own value, which searches use: ${[...overrides].join("; ")}`,
    );
  };
  return { element, showOrigin };
}

/** Return { element, showOrigins(record, regionRefs) } for the document that `editor` holds. */
export function createDocumentFields(editor) {
  const { metadata, doubts } = editor.record;
  const fields = Object.keys({ ...FIELD_LABELS, ...metadata, ...doubts }).map((field) =>
    renderField(editor, field),
  );
  return {
    element: h(
      "div",
      { class: "box document-fields" },
      fields.map(({ element }) => element),
    ),
    showOrigins: (record, regionRefs) =>
      fields.forEach(({ showOrigin }) => showOrigin(record, regionRefs)),
  };
}

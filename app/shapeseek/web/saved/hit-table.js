// The hits of a saved search, with their editable relevance judgments and notes.

import { createSelect, createTable, h } from "../common/dom.js";
import { describePriorArt, formatMatchType, formatValue } from "../common/formatting.js";
import { getJudgmentKey, getRegionTitle } from "../common/region-reference.js";
import { formatLocation } from "../documents/citations.js";
import { renderStoredThumbnail } from "./examples.js";

const JUDGMENT_OPTIONS = [
  ["null", "Not judged"],
  ["true", "Relevant"],
  ["false", "Not relevant"],
];

function renderJudgmentFields(collection, editor, hit) {
  const key = getJudgmentKey(collection, hit);
  // The mark may be on another sheet of the hit's document.
  const getMarkId = ({ marks }) =>
    hit.region in marks
      ? hit.region
      : (Object.keys(marks).find((id) => getJudgmentKey(collection, marks[id]) === key) ??
        hit.region);
  const getMark = (record) => record.marks[getMarkId(record)] ?? {};
  const buildPatch = (record, change) => ({ marks: { [getMarkId(record)]: change } });
  return [
    editor.bind(
      `${hit.region} relevant`,
      createSelect({ "aria-label": "Relevance" }, JUDGMENT_OPTIONS),
      (record) => String(getMark(record).relevant ?? null),
      (value, record) => buildPatch(record, { relevant: JSON.parse(value) }),
    ),
    editor.bind(
      `${hit.region} note`,
      h("textarea", { rows: 2, maxlength: 5000, "aria-label": "Note", placeholder: "Note" }),
      (record) => getMark(record).note ?? "",
      (note, record) => buildPatch(record, { note }),
    ),
  ];
}

export function renderHitTable(collection, editor) {
  const { hits, marks } = editor.record;
  const hitRegionIds = new Set(hits.map((hit) => hit.region));
  const hitKeys = new Set(hits.map((hit) => getJudgmentKey(collection, hit)));
  const marksByKey = Map.groupBy(Object.values(marks), (mark) => getJudgmentKey(collection, mark));
  // A document's only mark is shown on its hit.
  const marksWithoutHit = [...marksByKey]
    .flatMap(([key, group]) => (hitKeys.has(key) && group.length === 1 ? [] : group))
    .filter((mark) => !hitRegionIds.has(mark.region));
  const renderRow = (hit, rank) => {
    const details = [
      formatValue(hit.metadata?.title),
      formatValue(hit.metadata?.date),
      describePriorArt(hit),
      `${hit.id}, ${formatLocation(hit)}`,
    ];
    return [
      rank,
      renderStoredThumbnail(collection, hit),
      [
        h("b", {}, getRegionTitle(collection, hit)),
        h("div", { class: "muted" }, details.filter(Boolean).join(" · ")),
      ],
      [
        hit.score?.toFixed(2),
        " ",
        hit.confirmed && h("span", { class: "badge" }, formatMatchType(hit)),
      ],
      ...renderJudgmentFields(collection, editor, hit),
    ];
  };
  const rows = [
    ...marksWithoutHit.map((mark) => renderRow(mark, "–")),
    ...hits.map((hit, index) => renderRow(hit, index + 1)),
  ];
  return createTable(["#", "", "Hit", "Score", "Mark", "Note"], rows);
}

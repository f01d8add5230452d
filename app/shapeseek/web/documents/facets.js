// Counts of the documents that pass the filters. Choosing a value adds it as a filter.

import { createButton, h } from "../common/dom.js";

// More values would push the hits off a laptop screen.
const VISIBLE_VALUE_COUNT = 5;

const FACETS = {
  main_class: {
    label: "Main class",
    buildConditions: (value) => [{ field: "class", test: "under", value }],
  },
  class: {
    label: "Subclass",
    buildConditions: (value) => [{ field: "class", test: "eq", value }],
  },
  year: {
    label: "Year",
    buildConditions: (year) => [
      { field: "date", test: "gte", value: `${year}-01-01` },
      { field: "date", test: "lte", value: `${year}-12-31` },
    ],
  },
  assignee: {
    label: "Assignee",
    buildConditions: (value) => [{ field: "assignee", test: "eq", value }],
  },
};

const isSameCondition = (a, b) => a.field === b.field && a.test === b.test && a.value === b.value;

function renderFacet(search, { label, buildConditions }, counts) {
  const renderValue = ({ value, count }) => {
    const facetConditions = buildConditions(value);
    const isApplied = facetConditions.every((condition) =>
      search.query.conditions.some((other) => isSameCondition(condition, other)),
    );
    const toggleFilter = () => {
      const otherConditions = search.query.conditions.filter(
        (other) => !facetConditions.some((condition) => isSameCondition(condition, other)),
      );
      search.change({ conditions: [...otherConditions, ...(isApplied ? [] : facetConditions)] });
    };
    return createButton([h("span", {}, value), " ", h("small", {}, count)], toggleFilter, {
      "aria-pressed": isApplied,
    });
  };
  const buttons = counts.filter(({ value }) => value !== null).map(renderValue);
  if (!buttons.length) return null;
  const moreButton = createButton("More…", () => {
    moreButton.replaceWith(...buttons.slice(VISIBLE_VALUE_COUNT));
    buttons[VISIBLE_VALUE_COUNT].focus();
  });
  const missingCount = counts.find(({ value }) => value === null)?.count;
  return h(
    "div",
    { class: "row", role: "group", "aria-label": `${label} facet` },
    h("span", { class: "muted" }, label),
    buttons.slice(0, VISIBLE_VALUE_COUNT),
    buttons.length > VISIBLE_VALUE_COUNT && moreButton,
    missingCount && h("small", { class: "muted" }, `${missingCount} without`),
  );
}

export function renderFacets(search, facets) {
  const hasClassFilter = search.query.conditions.some(({ field }) => field === "class");
  // The subclasses of a whole collection are too many to choose from.
  const groups = Object.entries(FACETS)
    .filter(([name]) => name !== "class" || hasClassFilter)
    .map(([name, facet]) => renderFacet(search, facet, facets[name]));
  return h("div", { class: "facets", title: "Documents that pass the filters" }, groups);
}

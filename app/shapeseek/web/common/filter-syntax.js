// Filters in the API's syntax: building them from conditions, the reverse, and their wording.
//
// A condition is { field, test, value }, where `test` is the operator, or { filter } for a logical
// combination from a saved search.

const OPERATOR_LABELS = {
  eq: "is",
  ne: "is not",
  in: "is one of",
  under: "is within",
  gt: "is above",
  gte: "is at least",
  lt: "is below",
  lte: "is at most",
  words: "has the words",
  missing: "is missing",
};

export const getOperatorLabel = (operator) => OPERATOR_LABELS[operator] ?? operator;

const toFilter = ({ field, test, value, filter }) => filter ?? { [field]: { [test]: value } };

export const buildFilter = (conditions) =>
  conditions.length ? JSON.stringify({ and: conditions.map(toFilter) }) : null;

/** Split `filter` into conditions that must all hold. */
export const parseFilter = (filter) =>
  Object.entries(filter ?? {}).flatMap(([field, operand]) => {
    if (field === "and") return [operand].flat().flatMap(parseFilter);
    if (field === "or" || field === "not") return { filter: { [field]: operand } };
    if (operand === null) return { field, test: "missing", value: true };
    if (Array.isArray(operand)) return { field, test: "in", value: operand };
    if (typeof operand !== "object") return { field, test: "eq", value: operand };
    return Object.entries(operand).map(([test, value]) => ({ field, test, value }));
  });

export function formatCondition({ field, test, value, filter }) {
  if (filter?.not) return `not (${formatFilter(filter.not)})`;
  if (filter) return `(${[filter.or].flat().map(formatFilter).join(" or ")})`;
  if (test === "missing") return `${field} is ${value ? "missing" : "present"}`;
  return `${field} ${getOperatorLabel(test)} ${[value].flat().join(", ")}`;
}

export const formatFilter = (filter) => parseFilter(filter).map(formatCondition).join(" and ");

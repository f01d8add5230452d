// Filter controls: inline inputs for class, label and date, and a dialog for any other field.

import {
  createAutocompleteInput,
  createButton,
  createCheckbox,
  createDialogActions,
  createField,
  createForm,
  createSelect,
  createSubmitButton,
  h,
  setChildren,
  showDialog,
} from "../common/dom.js";
import { formatCondition, getOperatorLabel } from "../common/filter-syntax.js";
import { getFieldValues } from "../state/resources.js";
import { createDateInput } from "./date-input.js";

const OPERATORS = ["eq", "ne", "under", "gte", "lte", "missing"];

const QUICK_FILTERS = [
  { name: "class", test: "under", label: "Class", sources: ["class", "cpc", "ipc", "locarno"] },
  { name: "label", test: "eq", label: "Label", sources: ["label"] },
];
const GROUP_LABELS = { document: "document", image: "file", region: "nothing" };
// One hit for each value of these would drop unrelated documents that share it.
const UNGROUPABLE_FIELDS = ["page", "kind", "figure", "sheet"];

function promptForCondition(fields, onAdd) {
  const valueContainer = h("span");
  const fieldSelect = createSelect(
    { name: "field" },
    [...fields.keys()].map((name) => [name, name]),
  );
  const operatorSelect = createSelect(
    { name: "test" },
    OPERATORS.map((operator) => [operator, getOperatorLabel(operator)]),
  );
  const updateValueInput = () => {
    const selectedField = fields.get(fieldSelect.value);
    const type = ["date", "number"].includes(selectedField.type) ? selectedField.type : "text";
    const attributes = {
      name: "value",
      type,
      step: "any",
      required: true,
      disabled: operatorSelect.value === "missing",
    };
    setChildren(valueContainer, createAutocompleteInput(attributes, getFieldValues(selectedField)));
  };
  fieldSelect.onchange = operatorSelect.onchange = updateValueInput;
  updateValueInput();
  const onSubmit = ({ field, test: operator, value }) => {
    const { type } = fields.get(field);
    let parsedValue = value;
    if (type === "number") parsedValue = Number(value);
    else if (type === "boolean") parsedValue = value === "true";
    element.close();
    onAdd({ field, test: operator, value: operator === "missing" || parsedValue });
  };
  const rows = [
    createField("Field", fieldSelect),
    createField("Operator", operatorSelect),
    createField("Value", valueContainer),
  ];
  const element = showDialog(
    "Add a filter",
    createForm(
      onSubmit,
      { class: "stack" },
      rows,
      createDialogActions("Cancel", createSubmitButton("Add")),
    ),
  );
}

/** Return { controls, extraControls, show }. `onChange` receives the new list of conditions. */
export function createConditionControls(fields, onChange) {
  let conditions = [];
  const excludeCondition = (condition) =>
    conditions.filter((other) => JSON.stringify(other) !== JSON.stringify(condition));
  const availableFilters = QUICK_FILTERS.filter(({ sources }) =>
    sources.some((name) => fields.has(name)),
  );
  const quickFilters = availableFilters.map(({ name, test: operator, label, sources }) => {
    const getCondition = () =>
      conditions.find(
        (condition) =>
          condition.field === name &&
          condition.test === operator &&
          !Array.isArray(condition.value),
      );
    const onchange = () => {
      const value = input.value.trim();
      onChange([
        ...excludeCondition(getCondition()),
        ...(value ? [{ field: name, test: operator, value }] : []),
      ]);
    };
    const [input, list] = createAutocompleteInput(
      { onchange, placeholder: "any", size: 9 },
      getFieldValues(fields.get(sources.find((source) => fields.has(source)))),
    );
    return { getCondition, sources, input, element: createField(label, [input, list]) };
  });
  const chips = h("span", { class: "chips" });
  const renderChip = (condition) =>
    createButton(
      [h("span", {}, formatCondition(condition)), "×"],
      () => onChange(excludeCondition(condition)),
      {
        class: "chip",
        "aria-label": `Remove the filter: ${formatCondition(condition)}`,
      },
    );
  const show = (nextConditions) => {
    // An update for another reason must not erase what the user is typing.
    if (JSON.stringify(conditions) === JSON.stringify(nextConditions)) return;
    conditions = nextConditions;
    const otherConditions = conditions.filter(
      (condition) => !quickFilters.some(({ getCondition }) => getCondition() === condition),
    );
    const otherText = otherConditions.map(formatCondition).join();
    for (const { input, sources, getCondition } of quickFilters) {
      input.value = getCondition()?.value ?? "";
      input.placeholder = sources.some((name) => otherText.includes(`${name} `))
        ? "filtered"
        : "any";
    }
    // Replacing unchanged chips would lose a click on one of them.
    if (otherText !== chips.dataset.text) setChildren(chips, otherConditions.map(renderChip));
    chips.dataset.text = otherText;
  };
  const addCondition = () =>
    promptForCondition(fields, (condition) => onChange([...conditions, condition]));
  const controls = quickFilters.map(({ element }) => element);
  return {
    controls,
    extraControls: [chips, fields.size > 0 && createButton("Add a filter", addCondition)],
    show,
  };
}

/** Render the filtering and grouping controls of `search`. */
export function renderFilterBar(search) {
  const { fields, collection } = search;
  const conditions = createConditionControls(fields, (nextConditions) =>
    search.change({ conditions: nextConditions }),
  );
  const setOption = (name, value) => {
    if (value !== (search.query.options[name] ?? null)) search.setOptions({ [name]: value });
  };
  const dateInput = createDateInput("Dated up to", (date) => setOption("priority_date", date));
  const otherFields = [...fields.keys()].filter(
    (name) => !Object.hasOwn(GROUP_LABELS, name) && !UNGROUPABLE_FIELDS.includes(name),
  );
  const groups = [...Object.entries(GROUP_LABELS), ...otherFields.map((name) => [name, name])];
  const groupSelect = createSelect(
    { onchange: () => setOption("group_by", groupSelect.value) },
    groups,
  );
  const collapseCheckbox = createCheckbox("Deduplicate", {
    onchange: () => setOption("fold", collapseCheckbox.control.checked),
  });
  const excludeDocumentCheckbox = createCheckbox("Other documents only", {
    onchange: () => setOption("own_document", !excludeDocumentCheckbox.control.checked),
  });
  search.addEventListener("change", () => {
    const { options, views } = search.query;
    conditions.show(search.query.conditions);
    dateInput.show(options.priority_date);
    dateInput.element.hidden = !fields.has("date") && !options.priority_date;
    // A saved search can be grouped by a field that is not offered.
    if (![...groupSelect.options].some(({ value }) => value === options.group_by))
      groupSelect.append(h("option", {}, options.group_by));
    groupSelect.value = options.group_by;
    collapseCheckbox.control.checked = options.fold;
    excludeDocumentCheckbox.control.checked = options.own_document === false;
    excludeDocumentCheckbox.hidden = !fields.has("document") || views.every((view) => view.file);
  });
  return h(
    "div",
    { class: "row filters" },
    conditions.controls,
    dateInput.element,
    createField("Group by", groupSelect),
    collection.profile === "drawings" && collapseCheckbox,
    excludeDocumentCheckbox,
    conditions.extraControls,
  );
}

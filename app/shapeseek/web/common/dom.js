// DOM construction. Strings become only text nodes or attribute values, never markup.

function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Create an HTML element, in the hyperscript convention. `svg` creates an SVG element. */
export const h = (tag, attributes, ...children) =>
  initializeElement(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  initializeElement(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );

/** Replace the children. A control that is rebuilt with the same `data-key` keeps the focus. */
export function setChildren(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus();
  return element;
}

/** Create a button that ignores clicks while the promise returned by `action` is pending. */
export function createButton(label, action, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.onclick = (event) => runWhileBusy(element, () => action(event));
  return element;
}

export function createForm(action, attributes, ...children) {
  const element = h("form", attributes, children);
  element.onsubmit = (event) => {
    event.preventDefault();
    return runWhileBusy(element, () => action(Object.fromEntries(new FormData(element)), element));
  };
  return element;
}

async function runWhileBusy(element, action) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } finally {
    element.ariaBusy = null;
  }
}

export const createSubmitButton = (label, attributes) =>
  h("button", { class: "primary", ...attributes }, label);

export const createField = (label, control) =>
  h("label", { class: "field" }, h("span", {}, label), control);

export const createCheckbox = (label, attributes) =>
  h("label", { class: "checkbox-field" }, h("input", { type: "checkbox", ...attributes }), label);

/** Create a select element from `choices`, a list of [value, text] pairs. */
export const createSelect = (attributes, choices, selectedValue) =>
  h(
    "select",
    attributes,
    choices.map(([value, text]) => h("option", { value, selected: value === selectedValue }, text)),
  );

let datalistCount = 0;

/** Return [input, datalist] for a text input that suggests `values` and accepts any text. */
export function createAutocompleteInput(attributes, values) {
  const id = `suggestions-${++datalistCount}`;
  const options = values.map((value) => h("option", { value }));
  return [
    h("input", { list: id, autocomplete: "off", ...attributes }),
    h("datalist", { id }, options),
  ];
}

export function createTable(headers, rows) {
  const createRow = (tag, cells) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  const body = h("tbody", {}, ...rows.map((cells) => createRow("td", cells)));
  return h("table", {}, h("thead", {}, createRow("th", headers)), body);
}

/** Create a description list from [name, value] `pairs`, omitting empty values. */
export const createDescriptionList = (pairs) =>
  h(
    "dl",
    { class: "description-list" },
    pairs
      .filter(([, value]) => value != null && value !== "")
      .map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/** Show a modal dialog, which is removed from the document when it closes. */
export function showDialog(title, children, attributes = {}) {
  const element = h("dialog", { "aria-label": title, ...attributes }, h("h2", {}, title), children);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

/** Create the footer of a dialog: a close button followed by `actions`. */
export const createDialogActions = (closeLabel, ...actions) =>
  h(
    "div",
    { class: "row end" },
    createButton(closeLabel, ({ target }) => target.closest("dialog").close()),
    actions,
  );

/** Ask for confirmation of a permanent deletion. `extraContent` may contain a required field. */
export function confirmDeletion(title, warning, onConfirm, extraContent = null) {
  const actions = createDialogActions("Cancel", createSubmitButton("Delete", { class: "danger" }));
  showDialog(
    title,
    createForm(onConfirm, { class: "stack" }, h("p", {}, warning), extraContent, actions),
  );
}

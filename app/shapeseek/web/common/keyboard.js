// Keyboard shortcuts, and arrow-key navigation in grids.

const TEXT_INPUT_SELECTOR = "input:not([type=checkbox]), textarea, select";

/** Bind `actions` by key name. They are inactive in text inputs and while a dialog is open. */
export function bindKeys(actions, { target = window, signal } = {}) {
  const listener = (event) => {
    // Caps Lock changes the case of a letter.
    const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
    const action = (event.shiftKey && actions[`Shift+${key}`]) || actions[key];
    const isReserved = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
    if (
      !action ||
      isReserved ||
      event.target.closest(TEXT_INPUT_SELECTOR) ||
      document.querySelector("dialog[open]")
    )
      return;
    event.preventDefault();
    action(event);
  };
  target.addEventListener("keydown", listener, { signal });
}

/** Give the items that match `selector` a roving tabindex; arrow keys follow the visual layout. */
export function enableGridNavigation(container, selector) {
  const getItems = () => [...container.querySelectorAll(selector)];
  const createHorizontalHandler = (step) => (event) => {
    const items = getItems();
    items[items.indexOf(event.target.closest(selector)) + step]?.focus();
  };
  const createVerticalHandler = (sign) => (event) => {
    const origin = event.target.getBoundingClientRect();
    const distances = getItems().map((item) => {
      const { x, y } = item.getBoundingClientRect();
      const verticalOffset = sign * (y - origin.y);
      return [
        verticalOffset > origin.height / 2
          ? 100 * verticalOffset + Math.abs(x - origin.x)
          : Infinity,
        item,
      ];
    });
    const [distance, nearest] = distances.reduce((best, next) => (next[0] < best[0] ? next : best));
    if (distance < Infinity) nearest.focus();
  };
  const actions = {
    ArrowLeft: createHorizontalHandler(-1),
    ArrowRight: createHorizontalHandler(1),
    ArrowUp: createVerticalHandler(-1),
    ArrowDown: createVerticalHandler(1),
    Home: () => getItems()[0].focus(),
    End: () => getItems().at(-1).focus(),
  };
  bindKeys(actions, { target: container });
  const setTabStop = (tabStop) =>
    getItems().forEach((item) => (item.tabIndex = item === tabStop ? 0 : -1));
  container.addEventListener(
    "focusin",
    ({ target }) => target.matches(selector) && setTabStop(target),
  );
  setTabStop(getItems()[0]);
  return container;
}

// Relevance judgments and notes on hits. They belong to a query id, so Back does not undo them.

import { createButton, h } from "../common/dom.js";
import { getJudgmentKey } from "../common/region-reference.js";
import { readSessionValue, writeSessionValue } from "../state/tab-storage.js";

/** Dispatches "change". */
export class RelevanceJudgments extends EventTarget {
  #storageKey;
  #judgments;
  #getKey;

  constructor(queryId, collection) {
    super();
    this.#getKey = (regionRef) => getJudgmentKey(collection, regionRef);
    this.#storageKey = `marks.${queryId}`;
    this.#judgments = new Map(
      readSessionValue(this.#storageKey)?.map((judgment) => [this.#getKey(judgment), judgment]),
    );
  }

  get all() {
    return [...this.#judgments.values()];
  }

  get judged() {
    return this.all.filter((judgment) => judgment.relevant != null && !judgment.isDeleted);
  }

  get(regionRef) {
    return this.#judgments.get(this.#getKey(regionRef)) ?? {};
  }

  set(regionRef, update) {
    const previous = this.get(regionRef);
    // A judged document is represented by the sheet on which its relevance was set.
    const keepsRegion = previous.region && !previous.isDeleted && update.relevant == null;
    const { id, region, document, page, box } = keepsRegion ? previous : regionRef;
    const { relevant = null, note = "" } = previous;
    const judgment = { id, region, document, page, box, relevant, note, ...update };
    if (judgment.relevant == null && !judgment.note)
      this.#judgments.delete(this.#getKey(regionRef));
    else this.#judgments.set(this.#getKey(regionRef), judgment);
    writeSessionValue(this.#storageKey, this.all);
    this.dispatchEvent(new Event("change"));
  }

  toggle(regionRef, relevant) {
    this.set(regionRef, { relevant: this.get(regionRef).relevant === relevant ? null : relevant });
  }
}

/** Render the two relevance buttons of a hit, which track `judgments` until `signal` aborts. */
export function renderJudgmentButtons(judgments, regionRef, signal, { showText = false } = {}) {
  const kinds = [
    [true, "relevant", "✓", "Relevant"],
    [false, "not-relevant", "✕", "Not relevant"],
  ];
  const buttons = kinds.map(([relevant, className, symbol, name]) => {
    const attributes = {
      class: className,
      title: `${name} (${relevant ? "y" : "n"})`,
      "aria-label": name,
      tabindex: showText ? 0 : -1,
    };
    const element = createButton(
      showText ? `${symbol} ${name}` : symbol,
      () => judgments.toggle(regionRef, relevant),
      attributes,
    );
    const updateState = () =>
      (element.ariaPressed = judgments.get(regionRef).relevant === relevant);
    judgments.addEventListener("change", updateState, { signal });
    updateState();
    return element;
  });
  return h("span", { class: "button-group judgment-buttons" }, buttons);
}

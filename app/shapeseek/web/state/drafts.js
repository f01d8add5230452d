// Editing of a stored record. An edit is a draft until the server confirms it: it survives a
// reload, is marked while it is unsaved, and never overwrites a change that the user has not seen.

import { createButton, h, setChildren } from "../common/dom.js";
import { UserFacingError } from "../common/notifications.js";
import { readSessionValue, writeSessionValue } from "./tab-storage.js";

// Long enough that a typed word is one request.
const AUTOSAVE_DELAY_MS = 700;
const MAX_SAVE_ATTEMPTS = 3;

export class RecordEditor {
  /** The record as the server last reported it. */
  record;
  statusElement = h("span", { role: "status" });
  #storageKey;
  #fetchRecord;
  #patchRecord;
  // By field key: { value, base }, where `base` is the stored value that the user started from.
  #drafts;
  #fields = new Map();
  #queue = Promise.resolve();
  #timer;

  /** `fetchRecord()` bypasses the cache. `patchRecord(patch, record)` returns the new record. */
  constructor(storageKey, record, { fetchRecord, patchRecord }) {
    this.record = record;
    this.#storageKey = `drafts.${storageKey}`;
    this.#fetchRecord = fetchRecord;
    this.#patchRecord = patchRecord;
    this.#drafts = new Map(readSessionValue(this.#storageKey));
  }

  /**
   * Bind `control` to the string `getValue(record)`, which `buildPatch(value, record)` changes.
   * Return the control and the element that shows its error. Call `save` after the last binding.
   */
  bind(key, control, getValue, buildPatch) {
    const field = { control, getValue, buildPatch, problemElement: h("div", { class: "error" }) };
    this.#fields.set(key, field);
    control.value = this.#drafts.get(key)?.value ?? getValue(this.record);
    control.addEventListener("input", () => {
      const base = this.#drafts.get(key)?.base ?? getValue(this.record);
      this.#drafts.set(key, { value: control.value, base });
      this.#update();
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.save(), AUTOSAVE_DELAY_MS);
    });
    control.addEventListener("change", () => this.save());
    return [control, field.problemElement];
  }

  /** Show the server's current values in the fields that have no draft. */
  refresh() {
    return this.#enqueue(async () => {
      this.record = await this.#fetchRecord();
      this.#update();
    });
  }

  /** Save every draft, and return whether none remains. */
  save() {
    return this.#enqueue(async () => {
      for (const [key, field] of this.#fields) {
        if (this.#drafts.has(key)) await this.#saveField(key, field);
      }
      this.#update();
      return !this.#drafts.size;
    });
  }

  #enqueue(task) {
    this.#queue = this.#queue.then(task, task);
    return this.#queue;
  }

  async #saveField(key, field, attempt = 1) {
    try {
      this.record = await this.#fetchRecord();
      const draft = this.#drafts.get(key);
      if (!draft) return;
      const storedValue = field.getValue(this.record);
      if (storedValue !== draft.value) {
        if (storedValue !== draft.base) return this.#showConflict(key, field, storedValue);
        const patch = field.buildPatch(draft.value, this.record);
        this.record = await this.#patchRecord(patch, this.record);
      }
      // The user may have typed more meanwhile.
      const latestDraft = this.#drafts.get(key);
      if (latestDraft === draft) this.#drafts.delete(key);
      else if (latestDraft) latestDraft.base = field.getValue(this.record);
      this.#showProblem(field, null);
    } catch (error) {
      if (!(error instanceof UserFacingError)) throw error;
      if (error.status === 409 && attempt < MAX_SAVE_ATTEMPTS)
        return this.#saveField(key, field, attempt + 1);
      this.#showProblem(field, `Not saved. ${error.message}`, [
        createButton("Try again", () => this.save()),
        createButton("Discard", () => this.#discard(key, field)),
      ]);
    }
  }

  #showConflict(key, field, storedValue) {
    const overwrite = () => {
      this.#drafts.get(key).base = storedValue;
      return this.save();
    };
    const option = [...(field.control.options ?? [])].find(({ value }) => value === storedValue);
    this.#showProblem(
      field,
      `Not saved. It was changed elsewhere to “${option?.text ?? storedValue}”.`,
      [
        createButton("Keep mine", overwrite),
        createButton("Use that", () => this.#discard(key, field)),
      ],
    );
  }

  #discard(key, field) {
    this.#drafts.delete(key);
    this.#showProblem(field, null);
    this.#update();
  }

  #showProblem({ control, problemElement }, message, buttons) {
    control.ariaInvalid = message && "true";
    // Replacing the buttons for an unchanged message would lose a click on one of them.
    if (message && problemElement.firstChild?.textContent === message) return;
    setChildren(
      problemElement,
      message && [h("p", { role: "alert" }, message), h("div", { class: "row" }, buttons)],
    );
  }

  #update() {
    writeSessionValue(this.#storageKey, [...this.#drafts]);
    for (const [key, { control, getValue }] of this.#fields) {
      const storedValue = getValue(this.record);
      // The server may trim a value, which must not remove the space that the user just typed.
      if (!this.#drafts.has(key) && control.value.trim() !== storedValue.trim())
        control.value = storedValue;
    }
    const hasProblem = this.#fields.values().some(({ control }) => control.ariaInvalid);
    const progressText = this.#drafts.size ? "Saving…" : "All changes are saved";
    this.statusElement.className = hasProblem ? "error" : "muted";
    setChildren(this.statusElement, hasProblem ? "Some changes are not saved" : progressText);
  }
}

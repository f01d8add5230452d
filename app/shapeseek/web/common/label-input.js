// A text input that suggests the labels that a collection currently has.

import { fetchFields, getFieldValues } from "../state/resources.js";
import { buildCollectionPath, watchTopics } from "../state/store.js";
import { createAutocompleteInput, h, setChildren } from "./dom.js";

/** Return [input, datalist] for the collection `name`. */
export function createLabelInput(name, signal) {
  const attributes = { name: "label", required: true, pattern: ".*\\S.*", size: 16 };
  const [input, datalist] = createAutocompleteInput(attributes, []);
  const updateSuggestions = async () => {
    // The view that contains the input reports a failed read.
    const fields = await fetchFields(name).catch(() => new Map());
    setChildren(
      datalist,
      getFieldValues(fields.get("label")).map((value) => h("option", { value })),
    );
  };
  watchTopics(buildCollectionPath(name), updateSuggestions, signal);
  updateSuggestions();
  return [input, datalist];
}

// The collection list, and the form that creates a collection.

import {
  createCheckbox,
  createField,
  createForm,
  createSelect,
  createSubmitButton,
  createTable,
  h,
} from "../common/dom.js";
import { PROFILE_LABELS } from "../common/formatting.js";
import { renderEmptyState } from "../common/notifications.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { hasRole } from "../state/account.js";
import { mutateResource, readResource } from "../state/store.js";

export const createNameInput = (placeholder) =>
  h("input", {
    name: "name",
    required: true,
    pattern: "[A-Za-z0-9][\\w.\\-]{0,99}",
    title: "Letters, digits, dots, dashes and underscores",
    placeholder,
  });

function renderCreateForm() {
  const createCollection = async ({ name, profile, skipNeural }) => {
    const neural = skipNeural ? false : undefined; // undefined takes the profile's default
    await mutateResource("collections", { json: { name, profile, neural } });
    await navigate(buildRouteHash("collections", name, "import"));
  };
  return createForm(
    createCollection,
    { class: "box row" },
    createField("Name", createNameInput("prior-art")),
    createField(
      "Profile",
      createSelect({ name: "profile", required: true }, [
        ["", "Choose…"],
        ...Object.entries(PROFILE_LABELS),
      ]),
    ),
    createCheckbox("Skip neural embeddings", {
      name: "skipNeural",
      title: "Faster to add, but weaker at similar designs, and without text queries.",
    }),
    createSubmitButton("Create"),
  );
}

export async function renderCollectionList({ signal }) {
  const { collections } = await readResource("collections", { signal });
  const rows = collections.map(({ name, profile, documents, images, regions }) => [
    h("a", { href: buildRouteHash("collections", name) }, h("b", {}, name)),
    profile,
    ...[documents, images, regions].map((number) => number.toLocaleString()),
    h("a", { href: buildRouteHash("search", name), "aria-label": `Search ${name}` }, "Search"),
  ]);
  return h(
    "div",
    { class: "page narrow" },
    h("h1", {}, "Collections"),
    rows.length
      ? createTable(["Name", "Profile", "Documents", "Images", "Regions", ""], rows)
      : renderEmptyState(
          "There is nothing to search yet",
          hasRole("write")
            ? "Create a collection below. You can then drop a directory or an archive on it."
            : "Your API key has access to no collection and cannot create one.",
        ),
    hasRole("write") && [h("h2", {}, "New collection"), renderCreateForm()],
  );
}

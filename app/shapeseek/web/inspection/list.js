// The list of inspection collections, and the form that creates one.

import { createField, createForm, createSubmitButton, createTable, h } from "../common/dom.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { createNameInput } from "../collections/list.js";
import { hasRole } from "../state/account.js";
import { mutateResource, readResource } from "../state/store.js";
import { describeModel } from "./model.js";

async function createCollection({ name }) {
  await mutateResource("collections", { json: { name, profile: "defects", neural: true } });
  await navigate(buildRouteHash("inspection", name, "setup"));
}

export async function renderInspectionList({ signal }) {
  const { collections } = await readResource("collections", { signal });
  const rows = collections
    .filter(({ profile }) => profile === "defects")
    .map((collection) => [
      h("a", { href: buildRouteHash("inspection", collection.name) }, h("b", {}, collection.name)),
      collection.images.toLocaleString(),
      describeModel(collection),
    ]);
  return h(
    "div",
    { class: "page narrow" },
    h("h1", {}, "Inspection"),
    h(
      "p",
      { class: "muted" },
      "Use one collection for each product and camera. Good frames are enough to start.",
    ),
    rows.length > 0 && createTable(["Name", "Frames", "Model"], rows),
    hasRole("write") &&
      createForm(
        createCollection,
        { class: "box row" },
        createField("Name", createNameInput("line-1")),
        createSubmitButton("Start a new inspection"),
      ),
  );
}

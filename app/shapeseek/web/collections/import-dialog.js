// The dialog that confirms an import's options, and uploads its files.

import {
  createCheckbox,
  createDialogActions,
  createField,
  createForm,
  createSelect,
  createSubmitButton,
  h,
  showDialog,
} from "../common/dom.js";
import { PROFILE_LABELS, formatCount } from "../common/formatting.js";
import { UserFacingError } from "../common/notifications.js";
import { buildRouteHash, navigate } from "../common/router.js";
import { buildCollectionPath, mutateResource } from "../state/store.js";
import { containsPhotographs } from "./photographs.js";
import { buildTarArchive } from "./tar.js";

const ARCHIVE_PATTERN = /\.(zip|tar|tgz|tar\.(gz|bz2|xz))$/i;
const IMAGE_PATTERN = /\.(png|jpe?g|bmp|tiff?|webp|gif|p[bgpn]m)$/i;

function buildArchive(files, rootName) {
  if (files.length === 1 && ARCHIVE_PATTERN.test(files[0].path)) return files[0].file;
  return buildTarArchive(
    files.map(({ file, path }) => ({ file, path: rootName ? `${rootName}/${path}` : path })),
  );
}

function renderTableOptions() {
  const createChoice = (label, name, choices) =>
    createField(label, createSelect({ name }, [["", "Detect"], ...choices]));
  return h(
    "details",
    {},
    h("summary", {}, "Manifest options"),
    h(
      "div",
      { class: "stack" },
      createChoice("Date order", "dates", [
        ["dmy", "dmy (31/12/2021)"],
        ["mdy", "mdy (12/31/2021)"],
      ]),
      createChoice("Decimal separator", "decimal", [
        ["point", "point (1.5)"],
        ["comma", "comma (1,5)"],
      ]),
      createField("Only this manifest", h("input", { name: "entry", placeholder: "list.csv" })),
    ),
  );
}

const renderProfileWarning = () =>
  h(
    "p",
    { class: "error", role: "alert" },
    "These look like photographs, in which this collection would find no defects. For inspection, ",
    h("a", { href: buildRouteHash("collections") }, "create a collection"),
    ` with the profile “${PROFILE_LABELS.defects}”.`,
  );

export async function promptForImport({ name, profile }, { files, directoryName }) {
  if (!files.length)
    throw new UserFacingError("The directory is empty.", "Choose one that contains images.");
  const images = files.filter(({ path }) => IMAGE_PATTERN.test(path));
  const hasOwnImages = directoryName && images.some(({ path }) => !path.includes("/"));
  // A directory of drawings, or one with class directories, is rarely named for a class itself.
  const isClassDirectory =
    profile !== "drawings" &&
    images.every(
      ({ path }) => !path.includes("/") || /^(masks?|labels?|ground_truth)\//i.test(path),
    );
  const isWrongProfile =
    profile !== "defects" && (await containsPhotographs(images.map(({ file }) => file)));
  const controller = new AbortController();
  const upload = async ({ useDirectoryName, replace, ...options }) => {
    const rootName = useDirectoryName && directoryName;
    if (options.entry && rootName) options.entry = `${rootName}/${options.entry}`;
    const fields = { archive: buildArchive(files, rootName), replace: replace && true, ...options };
    await mutateResource(buildCollectionPath(name, "imports"), {
      form: Object.entries(fields).filter(([, value]) => value),
      signal: controller.signal,
    });
    const target = buildRouteHash("collections", name, "import");
    await navigate(target, null, { replace: location.hash === target });
  };
  const megabytes = files.reduce((sum, { file }) => sum + file.size, 0) / 1e6;
  const importButton = createSubmitButton("Import", { autofocus: true });
  const dialog = showDialog(
    `Import ${formatCount(files.length, "file")}, ${megabytes.toFixed(1)} MB`,
    createForm(
      upload,
      { class: "stack" },
      h("p", {}, `Into ${name}, whose profile is “${PROFILE_LABELS[profile]}”.`),
      isWrongProfile && renderProfileWarning(),
      hasOwnImages &&
        createCheckbox(`Label its images as “${directoryName}”`, {
          name: "useDirectoryName",
          checked: isClassDirectory,
        }),
      createCheckbox("Replace changed files", { name: "replace" }),
      createField(
        "Name prefix",
        h("input", {
          name: "prefix",
          maxlength: 200,
          placeholder: "batch-2/, if file names repeat",
        }),
      ),
      renderTableOptions(),
      createDialogActions("Cancel", importButton),
    ),
  );
  dialog.addEventListener("close", () => controller.abort());
}

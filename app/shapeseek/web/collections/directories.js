// Lists dropped or picked files as { files, directoryName }, with `files` as { file, path } objects.
// If they are the contents of one directory, that is `directoryName`, and their paths exclude it.

async function listFilesRecursively(entry, path) {
  if (entry.isFile)
    return [{ path, file: await new Promise((resolve, reject) => entry.file(resolve, reject)) }];
  const reader = entry.createReader();
  const fileLists = [];
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return fileLists.flat();
    fileLists.push(
      ...(await Promise.all(
        batch.map((child) =>
          listFilesRecursively(child, path ? `${path}/${child.name}` : child.name),
        ),
      )),
    );
  }
}

export async function listDroppedFiles({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return listPickedFiles([...files]);
  const directoryName = entries.length === 1 ? entries[0].name : null;
  const fileLists = await Promise.all(
    entries.map((entry) => listFilesRecursively(entry, directoryName ? "" : entry.name)),
  );
  return { files: fileLists.flat(), directoryName };
}

export const listPickedFiles = (files) => ({
  files: files.map((file) => ({
    file,
    path: file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name,
  })),
  directoryName: files[0]?.webkitRelativePath.split("/")[0] || null,
});

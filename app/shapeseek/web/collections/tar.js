// Builds an uncompressed tar archive. The blob only references the files, so a large directory is
// not read into memory.

const BLOCK_SIZE = 512;
const encodeUtf8 = (text) => new TextEncoder().encode(text);
const formatOctal = (number, digits) => number.toString(8).padStart(digits, "0");

function buildMember(type, content) {
  const header = new Uint8Array(BLOCK_SIZE);
  const fieldsByOffset = {
    0: "file",
    100: "0000644",
    124: formatOctal(content.size, 11),
    148: " ".repeat(8),
    156: type,
    257: "ustar\x0000",
  };
  for (const [offset, text] of Object.entries(fieldsByOffset))
    header.set(encodeUtf8(text), Number(offset));
  const checksum = header.reduce((sum, byte) => sum + byte, 0);
  header.set(encodeUtf8(`${formatOctal(checksum, 6)}\0`), 148);
  return [header, content, new Uint8Array((BLOCK_SIZE - (content.size % BLOCK_SIZE)) % BLOCK_SIZE)];
}

/** Build a pax record, which allows any Unicode `path`. The length prefix counts its own digits. */
function buildPaxPathRecord(path) {
  const payload = encodeUtf8(` path=${path}\n`);
  let length = payload.length;
  while (length !== payload.length + String(length).length) length++;
  return new Blob([String(length), payload]);
}

export const buildTarArchive = (files) =>
  new Blob([
    ...files.flatMap(({ path, file }) => [
      ...buildMember("x", buildPaxPathRecord(path)),
      ...buildMember("0", file),
    ]),
    new Uint8Array(2 * BLOCK_SIZE),
  ]);

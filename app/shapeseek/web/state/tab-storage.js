// The user's own state, which survives a reload. It is private to the tab, and erased when the tab
// closes or the session ends.

import { showNotification } from "../common/notifications.js";

const FILE_KEY_PREFIX = "file.";
// Over twice as dense as base64, and below the UTF-16 surrogate range.
const BITS_PER_CHARACTER = 15;
// Browsers allow about five million characters of session storage per tab.
const MAX_FILE_BYTES = 9_000_000;
const fileCache = new Map();

export const generateId = () =>
  `${Date.now().toString(36)}.${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;

export const readSessionValue = (key) => JSON.parse(sessionStorage.getItem(key));

const listFileKeys = () =>
  Object.keys(sessionStorage)
    .filter((key) => key.startsWith(FILE_KEY_PREFIX))
    .sort();

/** Store `text`, evicting the oldest files if necessary. Return whether it was stored. */
function storeWithEviction(key, text) {
  for (const oldestKey of [...listFileKeys(), null]) {
    try {
      sessionStorage.setItem(key, text);
      return true;
    } catch {
      if (oldestKey) sessionStorage.removeItem(oldestKey);
    }
  }
  return false;
}

export const writeSessionValue = (key, value) => storeWithEviction(key, JSON.stringify(value));

/** Repack `values` of `inputBits` bits each into `output`, at `outputBits` bits each. */
function repackBits(values, inputBits, outputBits, output) {
  let buffer = 0;
  let bitCount = 0;
  let index = 0;
  for (const value of values) {
    buffer = (buffer << inputBits) | value;
    bitCount += inputBits;
    while (bitCount >= outputBits) {
      bitCount -= outputBits;
      output[index++] = (buffer >> bitCount) & (2 ** outputBits - 1);
    }
    buffer &= 2 ** bitCount - 1;
  }
  if (index < output.length) output[index] = buffer << (outputBits - bitCount);
  return output;
}

function encodeBytes(bytes) {
  const codes = repackBits(
    bytes,
    8,
    BITS_PER_CHARACTER,
    new Uint16Array(Math.ceil((8 * bytes.length) / BITS_PER_CHARACTER)),
  );
  return `${bytes.length}:${new TextDecoder("utf-16le").decode(codes)}`;
}

function decodeBytes(text) {
  const start = text.indexOf(":") + 1;
  const codes = new Uint16Array(text.length - start).map((_, index) =>
    text.charCodeAt(start + index),
  );
  return repackBits(codes, BITS_PER_CHARACTER, 8, new Uint8Array(parseInt(text)));
}

/** Store a copy of `file` and return its id. */
export async function storeFile(file) {
  const id = FILE_KEY_PREFIX + generateId();
  const bytes = new Uint8Array(await file.arrayBuffer());
  fileCache.set(id, new Blob([bytes]));
  if (bytes.length > MAX_FILE_BYTES || !storeWithEviction(id, encodeBytes(bytes))) {
    showNotification(
      "This file is too large for session storage and will be lost on reload. Back still works.",
    );
  }
  return id;
}

/** A file is missing after `deleteStoredFiles`, or after a reload if it exceeded the quota. */
export const isFileMissing = (id) => !fileCache.has(id) && sessionStorage.getItem(id) === null;

export function loadFile(id) {
  if (!fileCache.has(id)) fileCache.set(id, new Blob([decodeBytes(sessionStorage.getItem(id))]));
  return fileCache.get(id);
}

export const hasStoredFiles = () => fileCache.size > 0 || listFileKeys().length > 0;

/** Delete the stored files. The reload also clears the in-memory copies. */
export function deleteStoredFiles() {
  for (const key of listFileKeys()) sessionStorage.removeItem(key);
  location.reload();
}

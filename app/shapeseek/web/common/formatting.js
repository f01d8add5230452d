// Formatting of numbers, timestamps and metadata for display.

export const formatCount = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString()} ${number === 1 ? noun : plural}`;

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export const formatTimestamp = (isoTimestamp) =>
  new Date(isoTimestamp).toLocaleString([], {
    year: "numeric",
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
    timeZoneName: "short",
  });

/** Format a metadata value as one line. */
export function formatValue(value) {
  if (Array.isArray(value)) return value.map(formatValue).join("; ");
  return value && typeof value === "object" ? JSON.stringify(value) : String(value ?? "");
}

export const getFileName = (id) => id.split("/").pop() || id;

export const PROFILE_LABELS = {
  drawings: "Patent drawings and other line art",
  defects: "Defects on a surface",
  shapes: "Silhouettes",
};

/** The noun for a region, by profile. */
export const REGION_NOUNS = { drawings: "figure", defects: "defect", shapes: "shape" };

/** Return the result of geometric verification for `hit`, if it has a match. */
export const formatMatchType = (hit) => hit.match && (hit.match.partial ? "Shared part" : "Copy");

const PRIOR_ART_VERBS = { first_publication_date: "first published", priority_date: "priority" };

/** Describe why a hit passes the search's priority date. Return null if it has no such date. */
export function describePriorArt({ prior_art: { reason, field, date } = {} }) {
  if (!date) return null;
  if (reason === "dated") return `${field} ${date}`;
  const description = `${PRIOR_ART_VERBS[field] ?? reason} ${date}`;
  return reason === "filed" ? `${description}, published later` : description;
}

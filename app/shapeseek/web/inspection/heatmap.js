// Colors the server's anomaly map relative to the threshold.

// Fractions of the threshold. Good surfaces score only a little below it, so a lower start would
// tint the whole frame.
const TRANSPARENT_RATIO = 0.85;
const RED_RATIO = 1.3;
const MAX_ALPHA = 150;

const interpolate = (value, start, end) =>
  Math.min(Math.max((value - start) / (end - start), 0), 1);

/** The map stores a score s as s / (s + 2) of its range, of which a canvas keeps 8 bits. */
const decodeScore = (level) => (2 * level) / (255 - level);

/** Return the URL of an overlay that is yellow at `threshold`, and red well above it. */
export async function colorizeHeatmap(heatmapUrl, threshold) {
  const image = Object.assign(new Image(), { src: heatmapUrl });
  await image.decode();
  const { width, height } = image;
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = canvas.getContext("2d");
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, width, height);
  for (let offset = 0; offset < pixels.data.length; offset += 4) {
    const ratio = decodeScore(pixels.data[offset]) / threshold;
    const green = 220 * (1 - interpolate(ratio, 1, RED_RATIO));
    pixels.data.set([255, green, 0, MAX_ALPHA * interpolate(ratio, TRANSPARENT_RATIO, 1)], offset);
  }
  context.putImageData(pixels, 0, 0);
  return canvas.toDataURL();
}

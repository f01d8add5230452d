// Tells photographs from line art and silhouettes, before they are uploaded.

const SAMPLE_COUNT = 6;
const SAMPLE_SIDE = 64;
// Line art and silhouettes are nearly all black or white.
const MID_TONE_RANGE = [16, 225];
const MIN_MID_TONE_FRACTION = 0.4;

async function isPhotograph(file) {
  const bitmap = await createImageBitmap(file).catch(() => null);
  if (!bitmap) return false;
  const context = new OffscreenCanvas(SAMPLE_SIDE, SAMPLE_SIDE).getContext("2d");
  // Smoothing would turn dense lines gray.
  context.imageSmoothingEnabled = false;
  context.drawImage(bitmap, 0, 0, SAMPLE_SIDE, SAMPLE_SIDE);
  bitmap.close();
  const [darkest, lightest] = MID_TONE_RANGE;
  const midTones = context
    .getImageData(0, 0, SAMPLE_SIDE, SAMPLE_SIDE)
    .data.filter((value, index) => index % 4 === 1 && value >= darkest && value < lightest);
  return midTones.length > MIN_MID_TONE_FRACTION * SAMPLE_SIDE ** 2;
}

/** Whether at least a third of a sample of `files` are photographs. Up to half may be masks. */
export async function containsPhotographs(files) {
  // An odd step does not pick only the masks from alternating images and masks.
  const step = Math.ceil(files.length / SAMPLE_COUNT) | 1;
  const sample = files.filter((_, index) => index % step === 0);
  const photographCount = (await Promise.all(sample.map(isPhotograph))).filter(Boolean).length;
  return photographCount > 0 && 3 * photographCount >= sample.length;
}

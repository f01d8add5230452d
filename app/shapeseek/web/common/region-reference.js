// A region reference (`regionRef`) identifies a stored region as a hit does: by its image `id`,
// `region` id, `page` and `box`.

import { getFileName } from "./formatting.js";

export const toRegionReference = (region) => ({ ...region, id: region.image, region: region.id });

/** Return what a judgment of `regionRef` applies to: a patent as a whole, otherwise the region. */
export const getJudgmentKey = ({ profile }, regionRef) =>
  profile === "drawings" && regionRef.document
    ? `document ${regionRef.document}`
    : regionRef.region;

export const getRegionTitle = ({ profile }, regionRef) =>
  (profile === "drawings" ? regionRef.document : regionRef.label) ?? getFileName(regionRef.id);

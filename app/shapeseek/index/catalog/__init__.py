"""The region, image, page and fields of each row of a collection's indexes."""

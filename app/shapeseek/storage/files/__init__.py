"""The file store: originals, masks, uploads and snapshots, on a local disk or in S3."""

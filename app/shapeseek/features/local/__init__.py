"""Local features of line drawings, and geometric verification of near-duplicates."""

"""Turn spans into span records, in two layers: an envelope gives spans, and the dialects read their attributes."""

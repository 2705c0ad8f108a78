"""Published sets, in the formats in which they are distributed."""

"""Reports that travel: as a zip or as one file, within a size, and without what identifies their maker."""

"""Model files: HDF5 holding one JSON header and plain arrays. `docs/model-files.md` has the layout."""

// This target only carries the linker's flags. A target needs a source file.

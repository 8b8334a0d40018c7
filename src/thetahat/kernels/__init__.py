"""From formulas to running code: source generation, compilation, the disk cache and the thread pool."""

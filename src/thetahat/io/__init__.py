"""Reading data files. `reading.read` gives a `Sheet` of named columns, and `streamed.StreamedSheet` one of Dask's."""

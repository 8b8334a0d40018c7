"""Fits of data that are spread over Dask partitions. A partition is one more term of the objective."""

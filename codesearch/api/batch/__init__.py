"""Many runs: batches and comparisons, here or on a Dask cluster."""

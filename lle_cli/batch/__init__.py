"""Create a job for each of many files, and run the jobs on this machine or on a Dask cluster."""

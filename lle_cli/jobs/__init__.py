"""The path from input to output: `runner.run_job` takes a `job.Job` and returns a `records.Record`.

Single commands, batches, galleries and the Python API differ only in the jobs that they create.
"""

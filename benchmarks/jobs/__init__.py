"""Each module here lists its jobs in `JOBS`."""

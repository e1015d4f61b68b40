"""Running a task on many problems: here, in worker processes or on a cluster."""

"""Bytes of a log to tables, totals and what the log says about the run."""

"""Compaction beside DuckDB and Spark, and what it does for queries."""

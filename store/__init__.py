"""SQLite: the log, its projections and the queries on them. All of it is synchronous."""

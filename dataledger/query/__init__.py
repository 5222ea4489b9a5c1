"""SQL on the catalogue."""

from dataledger.query.sessions import Result, Session, Values, named_queries, session

__all__ = ["Result", "Session", "Values", "named_queries", "session"]

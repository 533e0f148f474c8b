"""The steps of ingest that the kinds of graph share."""

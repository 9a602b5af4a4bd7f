"""The search of the automatic estimators: `SearchOptions` in, `SearchResult` out."""

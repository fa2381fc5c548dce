"""The analyst's console, and the report that shares its views."""

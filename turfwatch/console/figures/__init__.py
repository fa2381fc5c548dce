"""Where the marks of each figure go. The templates turn them into SVG, so that all text is escaped in one way."""

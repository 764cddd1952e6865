"""The offline HTML page, with its templates, style and script."""

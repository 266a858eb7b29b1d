"""The report agent: summaries in; PDF, Markdown, HTML and JSON out."""

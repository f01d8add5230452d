"""One module for each page of docs/reference/. Each yields the Markdown blocks of its page."""

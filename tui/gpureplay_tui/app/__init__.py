"""The Textual app: a file for each pane or dialog."""

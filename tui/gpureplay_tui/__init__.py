"""The `gpureplay` command and the `gpureplay-tui` debugger. Nothing here is a public API."""

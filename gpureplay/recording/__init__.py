"""Actions, the `Recording` that holds them, and the `.grp` file."""

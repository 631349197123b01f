"""Turns what a driver did to a GPU into a recording."""

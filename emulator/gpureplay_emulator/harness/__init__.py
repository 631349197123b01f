"""Joins the record and replay core to an emulated device."""

"""Checks that several tasks share. Each module holds one, with its sentences."""

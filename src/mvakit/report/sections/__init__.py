"""One module for each part of the report.

Each has `sections(results)`, which yields nothing where it has nothing to show, and an `ORDER`
that places it on the page.
"""

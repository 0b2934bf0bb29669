"""A task as small as can be. docs/architecture.md explains it."""

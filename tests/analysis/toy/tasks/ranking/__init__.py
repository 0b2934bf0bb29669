"""A task as small as can be. docs/development/architecture.md explains it."""

"""A model as one C++17 header."""

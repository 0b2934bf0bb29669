"""`python -m mvakit` is the command `mvakit`."""

from mvakit.cli import main

if __name__ == "__main__":
    main()

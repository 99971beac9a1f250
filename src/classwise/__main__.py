"""`python -m classwise` runs the command."""

from classwise.cli import main

if __name__ == "__main__":
    main()

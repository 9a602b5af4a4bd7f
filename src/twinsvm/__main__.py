"""Run the command line as `python -m twinsvm`."""

from twinsvm.cli import main

if __name__ == "__main__":
    main()

"""The command line: python3 -m flow."""

import argparse

from . import __version__


def main():
    parser = argparse.ArgumentParser(prog="flow", description="A small package, built one task at a time.")
    parser.add_argument("--version", action="version", version=f"flow {__version__}")
    parser.parse_args()
    parser.print_help()


if __name__ == "__main__":
    main()

"""The command line: each module parses, calls and renders one group of commands."""

"""The release's number. The C++ programs take theirs from here too."""

__version__ = "0.1.0"

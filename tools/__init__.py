"""The commands behind ./run. Only the standard library is used, so that Python 3 is the one prerequisite."""

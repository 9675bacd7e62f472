"""One short training script for each framework. Each logs to OUTFEED_SERVER, or to the default address."""

"""Real speech through wav2vec2 and Outfeed's decoder."""

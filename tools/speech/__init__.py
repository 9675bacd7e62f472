"""Speech and its emissions, for ./run transcribe and the benchmarks. It runs in the "speech" environment."""

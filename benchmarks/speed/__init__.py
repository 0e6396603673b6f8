"""Side-by-side timings of the learners. Run `python -m benchmarks.speed` on a quiet machine."""

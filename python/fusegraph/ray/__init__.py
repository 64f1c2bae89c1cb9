"""Two examples on Ray, to run with `fusegraph-ray` or to copy. See docs/serving.md."""

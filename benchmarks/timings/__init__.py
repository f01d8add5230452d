"""The latency and throughput of what users wait for. Run `python -m benchmarks.timings`."""

"""Benchmarks. Run them with scripts/bench, on a machine that is doing nothing else."""

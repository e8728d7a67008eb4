"""What the benchmarks share: corpora, peers to compare with, timing and the chart."""

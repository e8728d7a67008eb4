"""What an operator sees of a running daemon: metrics, probes and logs."""

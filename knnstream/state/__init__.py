"""How a model is stored and shared: its journal, the replicas that follow it, and snapshots."""

"""What is learned from unlabelled messages."""

"""`knnstream replay`: its options, where its messages come from and what it writes."""

"""One module a command: it reads the arguments, calls `operations` and prints the outcome."""

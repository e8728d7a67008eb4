"""What the daemon and the commands do with a stored state. Nothing here prints or prompts."""

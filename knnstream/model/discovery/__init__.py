"""Categories that form on the fly from texts that fit no taught one."""

"""The handlers: a module for each page, with the steps that its forms take."""

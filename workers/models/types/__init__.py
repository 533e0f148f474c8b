"""One module for each type of model: its defaults, its memory, and how it is fitted."""

"""One module for each command. Each puts the stages in order."""

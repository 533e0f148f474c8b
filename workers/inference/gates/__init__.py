"""The checks that a new version must pass before it replaces the live one."""

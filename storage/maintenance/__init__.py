"""Looking after a store: listing, deleting, collecting and verifying."""

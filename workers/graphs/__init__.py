"""Tables in, a versioned graph out."""

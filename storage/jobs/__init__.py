"""Jobs, their queue, and the files that were uploaded for them."""

"""The deployment of the manual on separate hosts, while its links and processes fail."""

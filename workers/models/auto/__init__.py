"""`--model auto`: which models are tried, in what order, and which are kept."""

"""A question whose target is `distinct` of a link: each entity gets a ranked list of items."""

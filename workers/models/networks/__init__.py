"""Graph networks: baselines that learn between the hops."""

"""What a policy would earn and cost on the real system, judged with no environment."""

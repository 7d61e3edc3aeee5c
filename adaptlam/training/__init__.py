"""λ-weighted offline RL algorithms, trained many at a time as a pack."""

"""Plants that others wrote: those of target-gym 0.6.1 (MIT), in an environment of its own."""

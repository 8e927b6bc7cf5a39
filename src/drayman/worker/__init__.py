"""Running jobs: the work loop, its runners, and the supervisor that keeps them alive."""

"""What the runner does: each case starts workers, keeps their figures and judges them."""

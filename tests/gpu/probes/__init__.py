"""What runs in a worker through the driver API alone, with no compiler and no Python package."""

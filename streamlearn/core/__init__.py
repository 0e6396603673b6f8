"""What every other part stands on: errors, limits, stored files and the kernel toolkit."""

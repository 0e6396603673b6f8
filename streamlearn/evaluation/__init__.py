"""The progressive loop and its measures."""

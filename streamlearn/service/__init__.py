"""The durable engine and its network loop."""

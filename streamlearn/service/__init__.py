"""The durable engine, and the service that feeds it from the network."""

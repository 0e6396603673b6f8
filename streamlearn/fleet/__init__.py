"""Many learners, one model: starting from one encoder, pooling, and learning in shards."""

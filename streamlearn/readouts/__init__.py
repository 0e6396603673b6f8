"""Linear layers from features to scores. They know arrays and nothing else."""

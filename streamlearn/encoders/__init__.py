"""Fixed or self-organizing maps from pixels to features. They know arrays and nothing else."""

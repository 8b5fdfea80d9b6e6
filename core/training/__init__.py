"""One step of training. It is handed token ids and nothing else."""

"""What upstream's command `mlx.launch` and `mlx_lm share` import. Both start MPI here."""

"""What every command's options and results are made of."""

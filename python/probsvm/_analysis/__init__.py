"""What `evaluation` and `plot` share: input validation, column access and statistics."""

"""A user's own family: reading its declaration, examining its density, and finding starting values."""

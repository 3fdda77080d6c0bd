"""Detection data sets, in which a row is a box."""

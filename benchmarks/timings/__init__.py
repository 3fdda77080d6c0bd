"""Time and peak memory of every command as a whole process, at a usual size and ten times that, beside its floor."""

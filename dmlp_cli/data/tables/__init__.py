"""Label tables in every form, as cells of text."""

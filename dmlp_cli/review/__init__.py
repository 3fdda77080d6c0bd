"""The self-contained pages in which a person reviews labels."""

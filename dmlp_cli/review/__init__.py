"""The page in which a person reviews labels: served, or as one file. `web/` is its front end."""

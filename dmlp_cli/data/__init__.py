"""Tables, images and stored formats."""

"""Writing to the disk safely: whole files and folders, and locks."""

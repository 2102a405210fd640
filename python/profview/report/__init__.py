"""What people read: the same listings, rendered for a terminal, a page and a notebook."""
